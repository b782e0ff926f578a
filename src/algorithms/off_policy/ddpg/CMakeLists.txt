lockstep_sources(learning ddpg.cpp ddpg_config.cpp reward_range.cpp)
