#pragma once

#include "algorithms/off_policy/r2d2/sequence_gradient.hpp"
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
  void report_paths(GpuPaths& paths) const override;
  void resume() override;
  void warm_up(const Runtime& runtime, GraphCapturer& capturer) override;

  // That of the last update, longest first.
  std::span<const DrawnSequence> batch() const { return sequences_.first(drawn_); }

 private:
  PriorityTree& priorities() override { return replay_->tree(); }
  Index stored() const override { return replay_->filled(); }
  bool is_shortened() const override { return replay_->is_shortened(); }
  void after_rollout(const Runtime& runtime, const Position& position) override;
  void update(const Runtime& runtime, std::span<const ReplaySampler::Draw> draws) override;
  Index summarize(const Runtime& runtime, std::vector<Metric>& metrics) override;

  void sort_batch(std::span<const ReplaySampler::Draw> draws);
  void update_priorities();

  const R2d2Settings& settings_;
  Policy& policy_;
  Collector& collector_;
  std::uint64_t seed_;
  TrainState& q_network_;
  const OptimizerStep& optimizer_step_;
  std::unique_ptr<SequenceReplay> replay_;
  SequenceWriter writer_;
  std::unique_ptr<SequenceGradient> gradient_;
  std::span<DrawnSequence> sequences_;
  Index drawn_ = 0;
  std::span<const DrawnSequence> chunk_;  // the last that was queued, until its priorities are set
  Index updates_left_ = 0;                // in this iteration
};

}  // namespace lockstep
