lockstep_sources(learning
  episode_replay.cpp fixed_length_replay.cpp goal_check.cpp goal_rows.cpp hindsight.cpp priority_tree.cpp
  record_packer.cpp replay_settings.cpp sampler.cpp sequence_batch.cpp step_replay.cpp transitions.cpp)
