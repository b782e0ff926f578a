lockstep_sources(learning initial_priorities.cpp r2d2.cpp r2d2_config.cpp sequence_writer.cpp)
