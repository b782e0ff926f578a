lockstep_sources(d4pg_config.cpp)
