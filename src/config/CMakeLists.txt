lockstep_sources(formats document.cpp reader.cpp resolved.cpp value.cpp yaml_tree.cpp)
