#pragma once

#include <array>
#include <optional>

#include "algorithms/on_policy/ppo/packed_slices.hpp"
#include "algorithms/on_policy/ppo/ppo_config.hpp"
#include "nn/optimizer_step.hpp"

namespace lockstep {

// Proximal policy optimisation (Schulman et al., 2017) with the choices of baselines' ppo2.
class Ppo final : public Learner {
 public:
  Ppo(const MemoryScope& memory, const PpoSettings& settings, Policy& policy, const ActingSide& side,
      std::uint64_t seed);

  Index gradient_floats() const override { return backward_.totals().size(); }
  void capture_optimizer_step(Device& device, GraphCapturer& capturer) override {
    optimizer_step_.record(device, capturer);
  }
  void warm_up(const Runtime& runtime, GraphCapturer& capturer) override;
  void collect(const Runtime& runtime, const Position& position) override;
  UpdateStats learn(const Runtime& runtime, const Position& position) override;

  const Rollout& rollout() const { return rollout_; }
  const Minibatches& minibatches() const { return minibatches_; }

 private:
  void draw_minibatches(const Runtime& runtime, Index iteration);
  void shuffle(Device& device, Index iteration);
  void update(const Runtime& runtime, Index number);
  void queue_gradient(Device& device, Index number);
  void add_gradient(Device& device, DeviceSpan<const Index> chosen, std::span<const std::int32_t> lengths);
  UpdateStats summarize(const UpdateControl& outcome);

  PpoSettings settings_;
  Policy& policy_;
  Range slots_;
  std::uint64_t seed_;
  Rollout rollout_;
  Backward backward_;
  Optimizer optimizer_;
  CapturedGraph gradient_;
  OptimizerStep optimizer_step_;

  DeviceSpan<std::int32_t> order_;
  Minibatches minibatches_;
  std::optional<PackedSlices> slices_;  // for a recurrent policy
  Index partials_ = 0;
  DeviceSpan<double> advantage_sums_;
  std::span<double> host_advantage_sums_;
  std::span<double> advantage_moments_;
  DeviceSpan<Standardization> standardizations_;
  std::span<Standardization> host_standardizations_;

  DeviceSpan<Index> chosen_;
  DeviceSpan<float> log_std_gradients_;
  DeviceSpan<float> row_stats_;
  std::array<Metric, 7> metrics_;
};

}  // namespace lockstep
