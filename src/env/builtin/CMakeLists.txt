lockstep_sources(envs beacon.cpp canvas.cpp)
add_subdirectory(hanabi)
