lockstep_sources(evaluate.cpp evaluator.cpp video.cpp)
