#pragma once

#include <optional>

#include "algorithms/learner.hpp"
#include "rollout/column_totals.hpp"

namespace lockstep {

struct AdvantageSettings {
  double gamma = 0;
  double gae_lambda = 0;
  bool normalize_rewards = false;  // by the deviation of the discounted return, as VecNormalize does
};

// Generalised advantage estimation (Schulman et al., 2016) on a trajectory.
class AdvantageEstimator {
 public:
  AdvantageEstimator(const RolloutContext& context, const AdvantageSettings& settings);

  // [steps, rows]
  DeviceSpan<float> advantages() const { return advantages_; }
  // After a rollout, and before the collector's wait.
  void queue_return_sums(Device& device) const;
  // After that wait. Every rank calls it.
  void estimate(const Runtime& runtime);
  // The share of the returns' variance that the values account for. Every rank calls it, after estimate() and a wait.
  double explained_variance(const Group& world) const;

 private:
  AdvantageSettings settings_;
  const Policy& policy_;
  const Trajectory& trajectory_;
  Index rows_;
  DeviceSpan<float> advantages_;
  ColumnTotals advantage_sums_;
  std::optional<RunningMoments> return_moments_;
  DeviceSpan<double> discounted_returns_;
  std::optional<ColumnTotals> return_sums_;
};

}  // namespace lockstep
