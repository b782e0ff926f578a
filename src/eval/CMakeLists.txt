lockstep_sources(evaluate.cpp evaluator.cpp loaded_policy.cpp video.cpp)
