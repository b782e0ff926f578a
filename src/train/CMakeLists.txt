lockstep_sources(
  components.cpp launch_checks.cpp loop.cpp memory_watch.cpp model_summary.cpp replica_check.cpp reporter.cpp
  resume.cpp start_up.cpp train.cpp)
