#pragma once

#include "algorithms/on_policy/on_policy_learner.hpp"

namespace lockstep {

// A rollout's values are its best Q values, so its Q(lambda) returns are those plus the generalised advantages.
class Pqn final : public OnPolicyLearner {
 public:
  // `settings` outlives it.
  Pqn(const RolloutContext& context, const OnPolicySettings& settings)
      : OnPolicyLearner(context, settings), settings_(settings) {}

 private:
  void add_gradient(Device& device, const Records& records, const Batch& batch) const override;
  void add_metrics(const UpdateControl& outcome, const Position& position, std::vector<Metric>& metrics) const override;

  const OnPolicySettings& settings_;
};

}  // namespace lockstep
