lockstep_sources(learning her_config.cpp)
