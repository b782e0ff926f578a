#pragma once

#include "algorithms/off_policy/r2d2/sequence_writer.hpp"
#include "replay/sequence_batch.hpp"

namespace lockstep {

// Recurrent replay distributed DQN (Kapturowski et al., 2019), with the choices of Hu and Foerster's Simplified Action
// Decoder (2020): independent learners, or a team whose values are added up.
class R2d2 final : public OffPolicyLearner {
 public:
  // `settings` outlives it.
  R2d2(const LearnerContext& context, const R2d2Settings& settings);

  void before_act(Device& device, Range slots, Index step) override;
  void before_step(Device& device, Range slots, Index step) override;
  void after_step(Range slots) override { writer_.after_step(slots); }
  void warm_up(const Runtime& runtime, GraphCapturer& capturer) override;

  // That of the last update.
  std::span<const SequenceBatch::Sequence> batch() const { return batch_.drawn(); }

 private:
  PriorityTree& priorities() override { return replay_->tree(); }
  Index stored() const override { return replay_->filled(); }
  void after_rollout(const Runtime& runtime, const Position& position) override;
  void update(const Runtime& runtime, std::span<const ReplaySampler::Draw> draws) override;
  Index summarize(const Runtime& runtime, std::vector<Metric>& metrics) override;

  void unroll(Device& device, DeviceSpan<const float> parameters, DeviceSpan<float> values);
  void add_gradient(Device& device);
  void update_priorities();

  const R2d2Settings& settings_;
  Policy& policy_;
  Collector& collector_;
  std::uint64_t seed_;
  TrainState& q_network_;
  const OptimizerStep& optimizer_step_;
  std::unique_ptr<SequenceReplay> replay_;
  SequenceWriter writer_;
  SequenceBatch batch_;
  DeviceSpan<float> values_;
  DeviceSpan<float> target_values_;
  DeviceSpan<float> row_stats_;
  Staged<float> errors_;
};

}  // namespace lockstep
