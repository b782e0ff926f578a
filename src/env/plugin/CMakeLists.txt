lockstep_sources(plugin.cpp plugin_spec.cpp)
