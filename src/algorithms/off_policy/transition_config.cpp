#include "algorithms/off_policy/transition_config.hpp"

#include <algorithm>

#include "core/text.hpp"
#include "replay/device_transition_replay.hpp"

namespace lockstep {
namespace {

// Refuses a device.replay that cannot be had.
void read_replay_place(ConfigReader& config, const EnvSpec* env_spec, TransitionLearnerSettings& settings) {
  TransitionSettings& transitions = settings.transitions;
  std::string refusal = env_spec != nullptr ? refuse_device_replay(*env_spec, transitions) : "";
  if (settings.off_policy.replay.compressed_bytes > 0) refusal = "replay.compress works on the host";
  transitions.needs_host = !refusal.empty();
  const std::string key = kReplayPath.config_key();
  const Value* asked = config.peek(key);
  if (transitions.needs_host && asked != nullptr && lowercase(asked->text) == kReplayPath.fast)
    config.complain(key, fmt::format("cannot be cuda: {}; auto keeps the replay there too", refusal));
}

}  // namespace

void read_relabelling(ConfigReader& config, const EnvSpec* env_spec, TransitionSettings& transitions) {
  const bool has_goals = env_spec == nullptr || env_spec->has_goals();
  const std::vector<std::string> strategies = {"none", "future", "final", "episode"};
  const std::string strategy = config.choice("algorithm.relabel", has_goals ? "future" : "none", strategies);
  if (!has_goals && strategy != "none") {
    config.complain("algorithm.relabel",
                    "needs an environment with an achieved_goal, a desired_goal and a compute_reward; "
                    "algorithm.relabel=none learns from the real rewards alone");
  }
  transitions.relabel = static_cast<Relabel>(std::ranges::find(strategies, strategy) - strategies.begin());
  transitions.relabel_share = config.real("algorithm.relabel_share", 0.8, {0, 1});
  transitions.relabel_endings = config.flag("algorithm.relabel_endings", true);
  transitions.check_goals = config.flag("algorithm.check_goals", true);
}

void read_updates(ConfigReader& config, const AlgorithmContext& context, Index steps_per_update,
                  TransitionLearnerSettings& settings) {
  constexpr Index kMaxSteps = Index{1} << 30;
  OffPolicySettings& common = settings.off_policy;
  common.rollout_steps = config.integer("algorithm.rollout_steps", common.rollout_steps, {1, kMaxSteps});
  if (common.updates == 0)
    common.updates = std::min(divide_up(context.slots * common.rollout_steps, steps_per_update), kMaxSteps);
  common.updates = config.integer("algorithm.updates", common.updates, {1, kMaxSteps});
  read_learning_rate(config, 1e-8, common);
  common.gamma = config.real("algorithm.gamma", common.gamma, {0, 0.999999});
  TransitionSettings& transitions = settings.transitions;
  transitions.n_step = config.integer("algorithm.n_step", transitions.n_step, {1, 1 << 20});
  config.fix_on_resume({"algorithm.rollout_steps", "algorithm.n_step"});
  if (transitions.relabel != Relabel::kNone && transitions.n_step > 1)
    config.complain("algorithm.n_step", "must be 1 with relabelling; set that, or algorithm.relabel=none");
}

void read_target_updates(ConfigReader& config, OffPolicySettings& settings) {
  settings.target_every = config.integer("algorithm.target_every",
                                         settings.target_every > 0 ? settings.target_every : settings.updates, {1});
  settings.target_rate = config.real("algorithm.target_rate", settings.target_rate, Interval::above(0, 1));
}

void read_transition_replay(ConfigReader& config, const AlgorithmContext& context,
                            TransitionLearnerSettings& settings) {
  OffPolicySettings& common = settings.off_policy;
  common.normalize_observations =
      config.flag("algorithm.normalize_observations",
                  common.normalize_observations || has_large_vectors(context.env_spec, common.network.inputs));
  config.fix_on_resume("algorithm.normalize_observations");
  common.replay.slots = context.slots;
  if (context.env_spec != nullptr)
    common.replay.min_per_slot = StepReplay::min_rows(*context.env_spec, {.after = settings.transitions.n_step});
  common.replay = ReplaySettings::read(config, common.replay);
  common.replay.read_compression(config, StepReplay::row_bytes(context.env_spec));
  read_replay_place(config, context.env_spec, settings);
}

void read_random_steps(ConfigReader& config, const AlgorithmContext& context, TransitionLearnerSettings& settings) {
  // A policy that has been trained already collects better steps than chance does.
  const OffPolicySettings& common = settings.off_policy;
  const Index fallback = common.network.init_from.empty() ? common.replay.warmup : 0;
  settings.noise.uniform_steps = divide_up(config.integer("algorithm.random_steps", fallback, {}), context.slots);
}

Index default_warmup(Index total_steps) { return std::clamp<Index>(total_steps / 20, 100, 10'000); }

Support read_support(ConfigReader& config, Index atoms, double bound) {
  const float low = config.real32("algorithm.value_min", -bound, {});
  const float high = config.real32("algorithm.value_max", bound, {});
  config.fix_on_resume({"algorithm.value_min", "algorithm.value_max"});
  if (high <= low) config.complain("algorithm.value_max", fmt::format("must be above algorithm.value_min, {}", low));
  return {atoms, low, high};
}

TransitionConfig::TransitionConfig(const TransitionLearnerSettings& settings)
    : OffPolicyConfig(settings.off_policy, {.steps = settings.off_policy.rollout_steps,
                                            .reward_clip = settings.off_policy.reward_clip,
                                            .noise = settings.noise}),
      common_(settings) {}

TrajectorySpec TransitionConfig::trajectory_for(const GpuPaths& paths) const {
  TrajectorySpec spec = trajectory();
  spec.needs_values = false;
  spec.keeps_steps = spec.keeps_final_observations = paths.device_replay == true && !common_.transitions.needs_host;
  return spec;
}

std::string TransitionConfig::describe_iteration(Index slots) const {
  const OffPolicySettings& common = common_.off_policy;
  return fmt::format(
      "Iteration: {} of {}, then {} of {}{}, at a learning rate of {:g} and a gamma of {:g}{}",
      counted(common.rollout_steps, "step"), counted(slots, "slot"), counted(common.updates, "update"),
      counted(common.replay.batch_size, "transition"),
      common_.transitions.relabel == Relabel::kNone ? "" : " with hindsight relabelling", common.learning_rate.initial,
      common.gamma,
      common.replay.warmup > 0 ? ", once the replay has " + counted(common.replay.warmup, "observation") : "");
}

PolicyDescription TransitionConfig::describe_inputs(const Spaces& spaces) const {
  PolicyDescription description = PolicyDescription::with_inputs(spaces, network().inputs);
  description.normalize_observations = common_.off_policy.normalize_observations;
  description.observation_clip = 5;
  description.min_variance = 1e-4;
  return description;
}

}  // namespace lockstep
