#include "algorithms/off_policy/her/her_config.hpp"

#include <algorithm>

#include "algorithms/off_policy/ddpg/ddpg_config.hpp"

namespace lockstep {
namespace {

constexpr const char* kNoGoals =
    "her found no goals, so it relabels nothing and is plain DDPG. It needs an achieved_goal and a desired_goal of one "
    "shape in the observation, and a compute_reward; algorithm.relabel=none silences this";

}  // namespace

std::shared_ptr<const AlgorithmConfig> read_her(ConfigReader& config, const AlgorithmContext& context) {
  const EnvSpec* env_spec = context.env_spec;
  const bool has_goals = env_spec == nullptr || env_spec->has_goals();
  const std::vector<std::string> strategies = {"none", "future", "final", "episode"};
  const std::string strategy = config.choice("algorithm.relabel", has_goals ? "future" : "none", strategies);
  if (!has_goals && strategy != "none") {
    config.complain("algorithm.relabel",
                    "needs an environment with an achieved_goal, a desired_goal and a compute_reward; "
                    "algorithm.relabel=none is plain DDPG");
  }
  const bool relabel_endings = config.flag("algorithm.relabel_endings", true);
  // A goal that ends the episode is rewarded once, so values are small, and the usual penalty would outweigh them.
  const bool rewards_once = env_spec != nullptr && env_spec->has_goal_endings() && relabel_endings;
  const bool misses_goals = !has_goals && config.peek("algorithm.relabel") == nullptr;
  const bool clip_targets = config.flag("algorithm.clip_targets", true);
  return read_ddpg(
      config, context,
      {.off_policy = {.network = {.hidden = {256, 256, 256}, .activation = Activation::kRelu},
                      .replay = {.capacity = 1'000'000, .warmup = 0, .batch_size = 256, .importance_exponent = 0.6},
                      .rollout_steps = 50,
                      .updates = 40,
                      .gamma = 0.98,
                      .target_rate = 0.05,
                      .normalize_observations = true},
       .transitions = {.relabel = static_cast<Relabel>(std::ranges::find(strategies, strategy) - strategies.begin()),
                       .relabel_share = config.real("algorithm.relabel_share", 0.8, {0, 1}),
                       .relabel_endings = relabel_endings,
                       .check_goals = config.flag("algorithm.check_goals", true)},
       .learning_rate = 1e-3,
       .noise = 0.2,
       .random_actions = 0.3,
       .action_penalty = rewards_once ? 0.02 : 1,
       .clip_targets = clip_targets,
       .warning = misses_goals ? kNoGoals : ""});
}

}  // namespace lockstep
