lockstep_sources(document.cpp reader.cpp resolved.cpp value.cpp yaml_tree.cpp)
