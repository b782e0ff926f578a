#include "algorithms/on_policy/on_policy_config.hpp"

#include <algorithm>

#include "core/text.hpp"
#include "core/units.hpp"

namespace lockstep {

Index default_rollout_steps(const ConfigReader& config, Index steps) {
  const Value* given = config.peek("algorithm.minibatches");
  if (given == nullptr) return steps;
  return round_up(steps,
                  std::clamp<Index>(parse_integer(given->text).value_or(1), 1, OnPolicySettings::kMaxRolloutSteps));
}

void read_rollout(ConfigReader& config, const AlgorithmContext& context, Index rollout_steps, bool normalize_rewards,
                  OnPolicySettings& settings) {
  settings.rollout_steps =
      config.integer("algorithm.rollout_steps", rollout_steps, {1, OnPolicySettings::kMaxRolloutSteps});
  settings.normalize_observations = config.flag("algorithm.normalize_observations", true);
  settings.advantages.normalize_rewards = config.flag("algorithm.normalize_rewards", normalize_rewards);
  settings.clip_rewards = config.flag("algorithm.clip_rewards", false);
  config.fix_on_resume({"algorithm.rollout_steps", "algorithm.normalize_observations", "algorithm.normalize_rewards"});
  config.inapplicable("replay",
                      "does not apply to ppo or the other on-policy algorithms, which keep no replay; remove it");
  settings.rows_per_slot = context.rows_per_slot();
  settings.is_padded = context.agents != nullptr;
}

void read_minibatches(ConfigReader& config, Index epochs, Index minibatches, OnPolicySettings& settings) {
  settings.epochs = config.integer("algorithm.epochs", epochs, {1, 10'000});
  settings.minibatches = config.integer("algorithm.minibatches", minibatches, {1, OnPolicySettings::kMaxRolloutSteps});
  if (settings.rollout_steps % settings.minibatches != 0) {
    config.complain("algorithm.minibatches",
                    fmt::format("{} does not divide rollout_steps, {}, and a minibatch takes an equal slice of every "
                                "environment; algorithm.rollout_steps={} would work",
                                settings.minibatches, settings.rollout_steps,
                                round_up(settings.rollout_steps, settings.minibatches)));
  }
  config.inapplicable("algorithm.batch_size",
                      "does not apply to ppo or pqn, whose batch is env.count x rollout_steps / minibatches; set "
                      "algorithm.minibatches");
}

OnPolicyConfig::OnPolicyConfig(const OnPolicySettings& settings)
    : AlgorithmConfig(settings.network,
                      {.steps = settings.rollout_steps,
                       .keeps_steps = true,
                       .state_interval = settings.slice_steps(),
                       .reward_clip = settings.clip_rewards ? 1 : INFINITY,
                       .noise = settings.noise},
                      settings.updates()),
      common_(settings) {}

std::string OnPolicyConfig::describe_iteration(Index slots) const {
  return fmt::format("Iteration: {} of {}, then {} of {} of {}, at a learning rate of {:g} and a gamma of {:g}",
                     counted(common_.rollout_steps, "step"), counted(slots, "slot"), counted(common_.epochs, "epoch"),
                     counted(common_.minibatches, "update"),
                     (common_.is_padded ? "at most " : "") + counted(minibatch_rows(slots), "sample"),
                     common_.learning_rate.initial, common_.advantages.gamma);
}

std::vector<std::string> OnPolicyConfig::halving_overrides() const {
  constexpr Index kShortestUseful = 8;
  const Index half = common_.rollout_steps / 2;
  if (half < kShortestUseful) return {};
  const Index minibatches = std::min(common_.minibatches, half);
  std::vector<std::string> overrides = {fmt::format("algorithm.rollout_steps={}", half / minibatches * minibatches)};
  if (minibatches != common_.minibatches) overrides.push_back(fmt::format("algorithm.minibatches={}", minibatches));
  return overrides;
}

}  // namespace lockstep
