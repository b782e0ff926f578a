#pragma once

#include <optional>

#include "algorithms/on_policy/minibatch_gradient.hpp"
#include "rollout/normalizers.hpp"

namespace lockstep {

// After each rollout: estimates advantages, shuffles the steps, and learns from their minibatches for some epochs.
// An algorithm adds only its loss.
class OnPolicyLearner : public Learner, private SampleLoss {
 public:
  DeviceSpan<const float> queue_trial_gradient(Device& device) final;
  void capture_updates(const Runtime& runtime, GraphCapturer& capturer) final;
  void warm_up(const Runtime& runtime, GraphCapturer& capturer) final;
  void queue_after_rollout(Device& device) final;
  UpdateStats learn(const Runtime& runtime, const Position& position) final;

  const Minibatches& minibatches() const { return minibatches_; }
  const Trajectory& trajectory() const { return trajectory_; }
  DeviceSpan<const float> advantages() const { return estimator_.advantages(); }

 protected:
  // `settings` outlives it.
  OnPolicyLearner(const RolloutContext& context, const OnPolicySettings& settings);

  const Policy& policy() const { return policy_; }
  const TrainState& agent() const { return agent_; }
  DeviceSpan<float> row_stats(Index rows) const { return row_stats_.subspan(0, rows * kLossStatsWidth); }

 private:
  // Its learning rate is set here.
  virtual UpdateControl control_at(const Position& /*position*/) const { return {}; }
  // After the shuffle. Every rank calls it.
  virtual void prepare_updates(const Runtime& /*runtime*/) {}
  // At start-up, in place of that, and perhaps on one rank alone.
  virtual void prepare_made_up_updates(Device& /*device*/) {}
  // After the updates, and before the wait for them.
  virtual void queue_statistics(Device& /*device*/) {}
  virtual void add_metrics(const UpdateControl& outcome, const Position& position,
                           std::vector<Metric>& metrics) const = 0;

  // Past target_kl the device skips its updates by itself. Checking once an epoch only saves running their gradients.
  Index updates_between_checks() const {
    return settings_.optimizer.max_kl > 0 ? settings_.minibatches : settings_.updates();
  }
  void make_up_samples(Device& device);
  void shuffle(Device& device, Index iteration);
  void begin_halted(Device& device);
  void update(const Runtime& runtime, Index minibatch);

  const OnPolicySettings& settings_;
  Policy& policy_;
  const Trajectory& trajectory_;
  std::uint64_t seed_;
  TrainState& agent_;
  const OptimizerStep& optimizer_step_;
  AdvantageEstimator estimator_;
  std::optional<ObservationSums> observation_sums_;
  double adapted_learning_rate_;

  DeviceSpan<std::int32_t> order_;
  Minibatches minibatches_;
  DeviceSpan<float> row_stats_;
  MinibatchGradient gradient_;
  CapturedGraph updates_graph_;   // with one rank a GPU
  CapturedGraph gradient_graph_;  // otherwise
  std::vector<Metric> metrics_;
};

}  // namespace lockstep
