#include "algorithms/off_policy/d4pg/d4pg_config.hpp"

#include <numbers>

#include "algorithms/off_policy/ddpg/ddpg_config.hpp"

namespace lockstep {
namespace {

Support read_support(ConfigReader& config) {
  const Index atoms = config.integer("algorithm.atoms", 51, {2, 1 << 16});
  const float low = config.real32("algorithm.value_min", -150, {});
  const float high = config.real32("algorithm.value_max", 150, {});
  config.fix_on_resume({"algorithm.atoms", "algorithm.value_min", "algorithm.value_max"});
  if (high <= low) config.complain("algorithm.value_max", fmt::format("must be above algorithm.value_min, {}", low));
  return {atoms, low, high};
}

}  // namespace

std::shared_ptr<const AlgorithmConfig> read_d4pg(ConfigReader& config, const AlgorithmContext& context) {
  constexpr Index kStepsPerUpdate = 8;
  return read_ddpg(
      config, context,
      {.off_policy = {.network = {.hidden = {256, 256, 256},
                                  .activation = Activation::kElu,
                                  .layer_norm = LayerNorm::kFirst,
                                  .critic_hidden = {512, 512, 256}},
                      .replay = {.capacity = 1'000'000, .warmup = 1000, .batch_size = 256, .importance_exponent = 0.6},
                      .optimizer = {.max_grad_norm = 40},
                      .rollout_steps = kStepsPerUpdate,
                      .updates = context.slots,
                      .gamma = 0.99,
                      .target_every = 100},
       .transitions = {.n_step = 5},
       .learning_rate = 1e-4,
       .noise = 0.3,
       .max_action_grad_norm = 1,
       .actor_uses_next_observations = true,
       .support = read_support(config),
       .hidden_gain = std::numbers::inv_sqrt3,
       .action_gain = 0.01});
}

}  // namespace lockstep
