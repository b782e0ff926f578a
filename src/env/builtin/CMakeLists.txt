lockstep_sources(beacon.cpp canvas.cpp)
add_subdirectory(hanabi)
