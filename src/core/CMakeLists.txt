lockstep_sources(base file_errors.cpp files.cpp shape.cpp spaces.cpp text.cpp thread_pool.cpp units.cpp)
