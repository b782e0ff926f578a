lockstep_sources(initial_priorities.cpp ladder_actors.cpp r2d2.cpp r2d2_config.cpp)
