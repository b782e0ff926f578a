#include "algorithms/on_policy/a2c/a2c_config.hpp"

#include "algorithms/on_policy/ppo/ppo_config.hpp"

namespace lockstep {

std::shared_ptr<const AlgorithmConfig> read_a2c(ConfigReader& config, const AlgorithmContext& context) {
  PpoSettings settings = read_actor_critic(config, context,
                                           {.rollout_steps = 5,
                                            .learning_rate = 7e-4,
                                            .gae_lambda = 1,
                                            .value_weight = 1,
                                            .normalize_advantages = false,
                                            .initial_log_std = default_log_std(context.total_steps)},
                                           false);
  settings.epochs = 1;
  settings.minibatches = 1;
  settings.optimizer.method = OptimizerMethod::kRmsProp;
  read_optimizer(config, 0.5, 0, settings.optimizer);
  settings.optimizer.moments.beta2 = config.real("algorithm.rmsprop_decay", 0.99, {0, 0.999999});
  settings.optimizer.moments.epsilon = config.real32("algorithm.rmsprop_epsilon", 1e-5, {1e-12, 1});
  for (const char* key : {"epochs", "minibatches", "batch_size", "clip_range", "clip_range_schedule", "clip_value",
                          "clip_range_final", "target_kl", "desired_kl", "adam_epsilon", "adam_beta1", "adam_beta2"}) {
    config.inapplicable(std::string("algorithm.") + key,
                        "does not apply to a2c, which takes one RMSProp step on each rollout; remove it");
  }
  settings.network = read_actor_critic_network(config, context);
  return make_ppo_config(settings);
}

}  // namespace lockstep
