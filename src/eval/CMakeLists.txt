lockstep_sources(job evaluate.cpp evaluator.cpp video.cpp)
lockstep_sources(agents players.cpp)
