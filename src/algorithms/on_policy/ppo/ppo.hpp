#pragma once

#include <array>
#include <optional>

#include "algorithms/on_policy/ppo/packed_slices.hpp"
#include "algorithms/on_policy/ppo/ppo_config.hpp"
#include "nn/distribution_head.hpp"

namespace lockstep {

// Proximal policy optimisation (Schulman et al., 2017) with the choices of baselines' ppo2.
class Ppo final : public Learner {
 public:
  // `settings` outlives it.
  Ppo(const LearnerContext& context, const PpoSettings& settings);

  void warm_up(const Runtime& runtime, GraphCapturer& capturer) override;
  UpdateStats learn(const Runtime& runtime, const Position& position) override;

  const Minibatches& minibatches() const { return minibatches_; }

 private:
  // Of one minibatch's advantages.
  struct AdvantageSums {
    double sum = 0;
    double squares = 0;
    double count = 0;
  };

  void shuffle(Device& device, Index iteration);
  void compute_advantage_normalization(const Runtime& runtime);
  void update(const Runtime& runtime, Index minibatch);
  void queue_gradient(Device& device, Index minibatch);
  void add_gradient(Device& device, DeviceSpan<const Index> samples, std::span<const std::int32_t> lengths);
  UpdateStats summarize(const UpdateControl& outcome);

  const PpoSettings& settings_;
  Policy& policy_;
  const DistributionHead& head_;
  const VectorEnv& envs_;
  const Trajectory& trajectory_;
  std::uint64_t seed_;
  TrainState& agent_;
  const OptimizerStep& optimizer_step_;
  AdvantageEstimator estimator_;
  CapturedGraph gradient_graph_;

  DeviceSpan<std::int32_t> order_;
  Minibatches minibatches_;
  std::optional<PackedSlices> slices_;  // for a recurrent policy
  Index partials_ = 0;                  // sums of each minibatch's advantages that the device takes side by side
  Staged<double> partial_sums_;
  std::span<AdvantageSums> advantage_sums_;
  Staged<Standardization> standardizations_;

  DeviceSpan<Index> samples_;  // of a micro-batch
  DeviceSpan<float> log_std_gradients_;
  DeviceSpan<float> row_stats_;
  std::array<Metric, 7> metrics_;
};

}  // namespace lockstep
