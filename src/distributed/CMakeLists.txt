lockstep_sources(distributed
  cores.cpp first_failure.cpp group.cpp job.cpp launcher.cpp node_watch.cpp placement.cpp reducer.cpp shared_pages.cpp
  stop_signals.cpp watchdog.cpp world_checks.cpp)

file(CONFIGURE OUTPUT ${LOCKSTEP_GENERATED}/build_mpirun.hpp
  CONTENT "#define LOCKSTEP_BUILD_MPIRUN \"@MPIEXEC_EXECUTABLE@\"\n" @ONLY)
