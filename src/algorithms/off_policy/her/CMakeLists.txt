lockstep_sources(her_config.cpp)
