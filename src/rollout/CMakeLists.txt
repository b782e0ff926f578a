lockstep_sources(learning
  agent_returns.cpp collector.cpp column_totals.cpp device_rollout.cpp device_vector_env.cpp episode_checks.cpp
  normalizers.cpp recurrent_states.cpp truncations.cpp vector_env.cpp)
lockstep_sources(agents group_actor.cpp group_rollout.cpp multi_agent_collector.cpp opponent_pool.cpp)
