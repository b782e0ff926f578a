lockstep_sources(doctor.cpp)
