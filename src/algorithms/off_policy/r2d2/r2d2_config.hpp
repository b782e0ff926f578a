#pragma once

#include "algorithms/learner.hpp"
#include "nn/optimizer.hpp"
#include "replay/replay_settings.hpp"
#include "replay/sequence_replay.hpp"

namespace lockstep {

struct R2d2Settings {
  NetworkSettings network;
  ReplaySettings replay;
  OptimizerSettings optimizer;
  SequenceShape sequences;
  Index rollout_steps = 0;
  Index updates = 0;  // after each rollout
  Index target_every = 0;
  double learning_rate = 0;
  double gamma = 0;
  float reward_clip = 0;
  double epsilon = 0;  // the top of the exploration ladder
  double epsilon_exponent = 0;
  double priority_mix = 0;  // the largest error's share of a priority; the mean error has the rest
  double label_weight = 0;
  Index label_entry = -1;
  bool normalize_observations = false;

  double priority(double largest_error, double mean_error) const {
    return priority_mix * largest_error + (1 - priority_mix) * mean_error;
  }
};

// `env_spec` is null when the environment is unknown, which is an error already.
std::shared_ptr<const AlgorithmConfig> read_r2d2(ConfigReader& config, const EnvSpec* env_spec, Index slots);

}  // namespace lockstep
