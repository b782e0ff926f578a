#include "algorithms/on_policy/ppo/ppo_defaults.hpp"

#include <algorithm>
#include <bit>
#include <cmath>

namespace lockstep {
namespace {

bool is_long(const JobSummary& job) { return job.total_steps >= 750'000; }

}  // namespace

ActorCriticDefaults ppo_defaults(const JobSummary& job) {
  // Those of baselines' Atari runs. Updates are costly here, and more of them overfit a rollout.
  ActorCriticDefaults defaults{.rollout_steps = 128,
                               .learning_rate = 2.5e-4,
                               .gae_lambda = 0.95,
                               .value_weight = 0.5,
                               .normalize_advantages = true,
                               .epochs = 4,
                               .clip_value = true,
                               .initial_log_std = default_log_std(job.total_steps)};
  if (job.has_convolutions) return defaults;

  // A long run can afford the longer rollouts, longer horizon and smaller steps that hard tasks need, and a short one
  // cannot.
  constexpr Index kMinIterations = 384;
  const Index affordable = std::clamp<Index>(job.total_steps / job.slots / kMinIterations, 128, 512);
  defaults.rollout_steps = static_cast<Index>(std::bit_floor(static_cast<std::uint64_t>(affordable)));
  defaults.learning_rate = is_long(job) ? 3e-4 : 1e-3;
  defaults.gamma = is_long(job) ? 0.995 : 0.99;
  defaults.epochs = 10;
  defaults.clip_value = false;
  // One-hot states share little, so each has few samples, and its choice would settle on their noise.
  if (job.has_discrete_observations) defaults.entropy_weight = 0.03;
  return defaults;
}

// Wide noise finds better behaviour in a long run, and a short one ends before it has narrowed.
double default_log_std(Index total_steps) {
  return std::clamp(std::round(10 * std::log10(static_cast<double>(total_steps)) - 60) / 10, -1.0, 0.0);
}

Index default_minibatches(const JobSummary& job, Index rollout_steps) {
  const Index samples = is_long(job) ? 64 : 128;
  constexpr Index kFewest = 4;
  constexpr Index kMax = 32;
  // An LSTM learns from a minibatch's slice of the rollout, which should stay long.
  const bool keeps_few = job.has_convolutions || job.is_recurrent;
  Index minibatches = keeps_few ? kFewest : std::clamp(job.slots * rollout_steps / samples, kFewest, kMax);
  while (rollout_steps % minibatches != 0) --minibatches;
  return minibatches;
}

}  // namespace lockstep
