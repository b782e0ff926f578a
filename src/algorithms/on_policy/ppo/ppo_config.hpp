#pragma once

#include "algorithms/algorithm_config.hpp"
#include "algorithms/on_policy/ppo/advantages.hpp"
#include "algorithms/on_policy/ppo/ppo_defaults.hpp"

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
  AdvantageSettings advantages;
  OptimizerSettings optimizer;
  NetworkSettings network;
  Index rollout_steps = 0;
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
  bool clip_rewards = false;
  bool scale_actions = false;
  float bounds_weight = 0;
  float initial_log_std = 0;

  // Of each slot in a minibatch. A recurrent policy learns from them in order.
  Index slice_steps() const { return std::max<Index>(rollout_steps / minibatches, 1); }
};

// `env_spec` is null when the environment is unknown, which is an error already.
NetworkSettings read_actor_critic_network(ConfigReader& config, const EnvSpec* env_spec);
// The other keys that PPO and A2C share.
PpoSettings read_actor_critic(ConfigReader& config, const EnvSpec* env_spec, const ActorCriticDefaults& defaults);
std::shared_ptr<const AlgorithmConfig> make_ppo_config(const PpoSettings& settings);

std::shared_ptr<const AlgorithmConfig> read_ppo(ConfigReader& config, const AlgorithmContext& context);

}  // namespace lockstep
