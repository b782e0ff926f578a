lockstep_sources(learning d4pg_config.cpp)
