lockstep_sources(a2c_config.cpp)
