lockstep_sources(learning collector.cpp normalizers.cpp recurrent_states.cpp vector_env.cpp)
