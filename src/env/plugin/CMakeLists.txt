lockstep_sources(envs plugin.cpp plugin_spec.cpp)
