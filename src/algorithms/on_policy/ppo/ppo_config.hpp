#pragma once

#include "algorithms/learner.hpp"
#include "algorithms/on_policy/ppo/ppo_defaults.hpp"
#include "algorithms/on_policy/ppo/rollout_buffer.hpp"
#include "config/reader.hpp"
#include "nn/optimizer.hpp"

namespace lockstep {

// A value that is constant, or falls linearly to zero over the run.
struct Schedule {
  double initial = 0;
  bool linear = false;

  float at(const Position& position) const {
    return static_cast<float>(linear ? initial * position.remaining : initial);
  }
};

struct PpoSettings {
  RolloutSettings rollout;
  OptimizerSettings optimizer;
  NetworkSettings network;
  Index epochs = 0;
  Index minibatches = 0;
  Schedule learning_rate;
  Schedule clip_range;
  float value_weight = 0;
  float entropy_weight = 0;
  bool clip_value = false;
  bool uses_ratio = true;
  bool normalize_advantages = false;
  bool normalize_observations = false;
  bool scale_actions = false;
  float bounds_weight = 0;
  float initial_log_std = 0;
};

// `env_spec` is null when the environment is unknown, which is an error already.
NetworkSettings read_actor_critic_network(ConfigReader& config, const EnvSpec* env_spec);
// The other keys that PPO and A2C share.
PpoSettings read_actor_critic(ConfigReader& config, const EnvSpec* env_spec, const ActorCriticDefaults& defaults);
std::shared_ptr<const AlgorithmConfig> make_ppo_config(PpoSettings settings);

std::shared_ptr<const AlgorithmConfig> read_ppo(ConfigReader& config, const EnvSpec* env_spec, Index slots,
                                                Index total_steps);

}  // namespace lockstep
