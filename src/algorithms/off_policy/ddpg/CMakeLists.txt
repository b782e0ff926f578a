lockstep_sources(action_bounds.cpp ddpg.cpp ddpg_config.cpp noisy_actors.cpp)
