lockstep_sources(
  architectures.cpp backward.cpp graph.cpp input_settings.cpp network.cpp network_settings.cpp observation_loader.cpp
  optimizer.cpp optimizer_step.cpp orthogonal.cpp parameters.cpp policy.cpp policy_description.cpp policy_json.cpp
  running_moments.cpp)
