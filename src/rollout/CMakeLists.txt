lockstep_sources(normalizers.cpp recurrent_states.cpp sampling_actors.cpp vector_env.cpp)
