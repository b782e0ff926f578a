lockstep_sources(job doctor.cpp)
