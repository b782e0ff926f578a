lockstep_sources(learning a2c_config.cpp)
