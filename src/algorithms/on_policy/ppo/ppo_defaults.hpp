#pragma once

#include "core/types.hpp"

namespace lockstep {

// What PPO's defaults are chosen from.
struct JobSummary {
  Index slots = 1;
  Index total_steps = 1;
  bool has_convolutions = false;
  bool is_recurrent = false;
  bool has_discrete_observations = false;  // and no others
};

struct ActorCriticDefaults {
  Index rollout_steps = 0;
  double learning_rate = 0;
  double gamma = 0.99;
  double gae_lambda = 0;
  double value_weight = 0;
  double entropy_weight = 0.01;  // of discrete actions
  bool normalize_advantages = false;
  Index epochs = 1;
  bool clip_value = false;
  double initial_log_std = 0;  // of scaled actions
};

// docs/reference/on-policy.md gives the rules.
ActorCriticDefaults ppo_defaults(const JobSummary& job);
double default_log_std(Index total_steps);
// It divides `rollout_steps`.
Index default_minibatches(const JobSummary& job, Index rollout_steps);

}  // namespace lockstep
