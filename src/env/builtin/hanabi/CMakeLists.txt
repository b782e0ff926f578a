lockstep_sources(batch.cpp encoder.cpp episode_codec.cpp rules.cpp spec.cpp)
