lockstep_sources(learning
  device_replay_check.cpp device_transition_replay.cpp host_transition_replay.cpp transition_replay.cpp
  episode_replay.cpp fixed_length_replay.cpp goal_check.cpp goal_rows.cpp hindsight.cpp priority_tree.cpp
  record_packer.cpp replay_settings.cpp sampler.cpp sequence_batch.cpp step_replay.cpp transitions.cpp)
lockstep_sources(envs compressed_rows.cpp)
