lockstep_sources(captured_graph.cpp)
add_subdirectory(cpu)
add_subdirectory(cuda)
