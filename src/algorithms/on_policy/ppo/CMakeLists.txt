lockstep_sources(packed_slices.cpp ppo.cpp ppo_config.cpp ppo_defaults.cpp rollout_buffer.cpp)
