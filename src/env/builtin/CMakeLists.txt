lockstep_sources(envs beacon.cpp canvas.cpp)
lockstep_source_with_options(task_tile.cpp -O3 -fno-math-errno -fno-trapping-math)
add_subdirectory(hanabi)
