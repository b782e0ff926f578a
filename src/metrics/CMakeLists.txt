lockstep_sources(console.cpp event_file.cpp metrics_log.cpp)
