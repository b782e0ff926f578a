lockstep_sources(job evaluate.cpp evaluator.cpp video.cpp)
