lockstep_sources(collector.cpp normalizers.cpp recurrent_states.cpp vector_env.cpp)
