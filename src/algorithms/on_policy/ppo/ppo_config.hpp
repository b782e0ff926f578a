#pragma once

#include "algorithms/on_policy/on_policy_config.hpp"
#include "algorithms/on_policy/ppo/ppo_defaults.hpp"

namespace lockstep {

struct PpoSettings : OnPolicySettings {
  Schedule clip_range;
  Schedule entropy_weight;
  float value_weight = 0;
  bool clip_value = false;
  bool uses_ratio = true;
  bool normalize_advantages = false;
  bool scale_actions = false;
  float bounds_weight = 0;
  float initial_log_std = 0;
  bool may_fuse = true;  // on a CPU
};

NetworkSettings read_actor_critic_network(ConfigReader& config, const AlgorithmContext& context);
// The keys that PPO and A2C share, but for the optimiser's.
PpoSettings read_actor_critic(ConfigReader& config, const AlgorithmContext& context,
                              const ActorCriticDefaults& defaults, bool uses_ratio);
std::shared_ptr<const AlgorithmConfig> make_ppo_config(const PpoSettings& settings);

std::shared_ptr<const AlgorithmConfig> read_ppo(ConfigReader& config, const AlgorithmContext& context);

}  // namespace lockstep
