lockstep_sources(envs conformance.cpp environment.cpp goal_layout.cpp registry.cpp trial_batch.cpp)
add_subdirectory(builtin)
add_subdirectory(plugin)
add_subdirectory(python)
