lockstep_sources(base captured_graph.cpp)
add_subdirectory(cpu)
add_subdirectory(cuda)
