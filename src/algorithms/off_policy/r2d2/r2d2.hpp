#pragma once

#include <array>

#include "algorithms/off_policy/r2d2/ladder_actors.hpp"
#include "nn/optimizer_step.hpp"
#include "nn/train_state.hpp"
#include "replay/sequence_batch.hpp"

namespace lockstep {

// Recurrent replay distributed DQN (Kapturowski et al., 2019), with the choices of Hu and Foerster's Simplified Action
// Decoder (2020): independent learners, or a team whose values are added up.
class R2d2 final : public Learner {
 public:
  R2d2(const MemoryScope& memory, R2d2Settings settings, Policy& policy, const ActingSide& side, std::uint64_t seed);

  Index gradient_floats() const override { return train_state_.backward.totals().size(); }
  void start(Device& device) override { train_state_.update_target(device, 1); }
  void resume() override { replay_->tree().rebuild(); }
  void capture_optimizer_step(Device& device, GraphCapturer& capturer) override {
    optimizer_step_.record(device, capturer);
  }
  void warm_up(const Runtime& runtime, GraphCapturer& capturer) override;
  void collect(const Runtime& runtime, const Position& position) override;
  UpdateStats learn(const Runtime& runtime, const Position& position) override;

  // That of the last update.
  std::span<const SequenceBatch::Sequence> batch() const { return batch_.drawn(); }

 private:
  void update(const Runtime& runtime);
  void unroll(Device& device, DeviceSpan<const float> parameters, DeviceSpan<float> values);
  void add_gradient(Device& device);
  void reprioritize();
  UpdateStats summarize(const UpdateControl& outcome);

  R2d2Settings settings_;
  Policy& policy_;
  TrainState train_state_;
  OptimizerStep optimizer_step_;
  LadderActors explorers_;
  std::unique_ptr<SequenceReplay> replay_;
  ReplaySampler sampler_;
  SequenceBatch batch_;
  DeviceSpan<float> values_;
  DeviceSpan<float> target_values_;
  DeviceSpan<float> row_stats_;
  Staged<float> errors_;
  std::array<Metric, 5> metrics_;
};

}  // namespace lockstep
