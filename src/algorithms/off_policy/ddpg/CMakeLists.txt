lockstep_sources(ddpg.cpp ddpg_config.cpp reward_range.cpp)
