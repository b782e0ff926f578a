lockstep_sources(learning action_bounds.cpp off_policy_learner.cpp transition_learner.cpp)
add_algorithm_folders()
