#pragma once

#include <array>
#include <optional>

#include "algorithms/off_policy/ddpg/noisy_actors.hpp"
#include "nn/optimizer_step.hpp"
#include "nn/train_state.hpp"
#include "replay/goal_check.hpp"

namespace lockstep {

// The deterministic policy gradient on a replay, which HER and D4PG share.
class Ddpg final : public Learner {
 public:
  Ddpg(const MemoryScope& memory, DdpgSettings settings, Policy& policy, const ActingSide& side, std::uint64_t seed);

  Index gradient_floats() const override {
    return std::max(actor_.backward.totals().size(), critic_.backward.totals().size());
  }
  const Network* critic() const override { return &critic_network_; }
  void start(Device& device) override;
  void resume() override { replay_.tree().rebuild(); }
  void capture_optimizer_step(Device& device, GraphCapturer& capturer) override {
    optimizer_step_.record(device, capturer);
  }
  void warm_up(const Runtime& runtime, GraphCapturer& capturer) override;
  void collect(const Runtime& runtime, const Position& position) override;
  UpdateStats learn(const Runtime& runtime, const Position& position) override;

  // That of the last update.
  const Transitions& batch() const { return batch_; }

 private:
  void warm_up_gradients(Device& device, GraphCapturer& capturer);
  void study_new_transitions(const Runtime& runtime, Index iteration);
  void pool_extremes(const Group& world);
  void update(const Runtime& runtime);
  void queue_gradients(Device& device);
  void evaluate_policy(Device& device, const Records& records, bool targets);
  void add_critic_gradient(Device& device, Range rows);
  void add_actor_gradient(Device& device, Range rows);
  void reprioritize(Device& device, std::span<const ReplaySampler::Draw> draws);
  UpdateStats summarize(Device& device);
  CapturedGraph& graph_for_batch() { return gradients_.at(std::ssize(batch_.windows) - batch_.rows); }
  Records records_of(const Staged<std::byte>& all, Range rows) const;

  DdpgSettings settings_;
  Policy& policy_;
  VectorEnv& envs_;
  std::uint64_t seed_;
  Network critic_network_;
  Index action_input_;
  Index value_output_;
  TrainState actor_;
  TrainState critic_;
  // Of a whole batch, by the rows that it has less than the largest. An uneven share is rounded up or down.
  std::array<CapturedGraph, 2> gradients_;
  OptimizerStep optimizer_step_;
  NoisyActors explorers_;
  StepReplay replay_;
  ReplaySampler sampler_;
  Transitions batch_;
  std::optional<Hindsight> hindsight_;
  std::optional<GoalCheck> goal_check_;
  std::span<ReplaySampler::Draw> new_draws_;
  std::span<Index> first_new_rows_;  // of each slot: where the transitions of the last rollout begin
  DeviceSpan<float> next_outputs_;
  DeviceSpan<float> row_stats_;
  Staged<float> priorities_;
  Staged<float> target_bounds_;

  NoisyActors::Extremes seen_;
  double min_reward_ = 0;
  double max_reward_ = 0;
  double max_priority_ = 1;  // which new transitions get
  std::array<Metric, 6> metrics_;
  std::string warning_;
};

}  // namespace lockstep
