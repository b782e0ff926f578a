#pragma once

#include <array>
#include <optional>

#include "algorithms/ddpg/noisy_actors.hpp"
#include "nn/apply_stage.hpp"
#include "nn/trainee.hpp"
#include "replay/goal_check.hpp"

namespace lockstep {

// The deterministic policy gradient on a replay, which HER and D4PG share.
class Ddpg final : public Algorithm {
 public:
  Ddpg(const Declarations& memory, DdpgSettings settings, Policy& policy, const ActingSide& side, std::uint64_t seed);

  Index gradient_floats() const override {
    return std::max(actor_.backward.totals().size(), critic_.backward.totals().size());
  }
  const Network* critic() const override { return &critic_network_; }
  void start(Device& device) override;
  void resume() override { replay_.tree().rebuild(); }
  void record_apply(Device& device, Recorder& recorder) override { apply_.record(device, recorder); }
  void rehearse(const Runtime& runtime, Recorder& recorder) override;
  void collect(const Runtime& runtime, const Position& position) override;
  Lesson learn(const Runtime& runtime, const Position& position) override;

  // That of the last update.
  const Transitions& batch() const { return batch_; }

 private:
  void rehearse_gradients(Device& device, Recorder& recorder);
  void study_new_transitions(const Runtime& runtime, Index iteration);
  void pool_extremes(const Group& world);
  void update(const Runtime& runtime);
  void queue_gradients(Device& device);
  void evaluate_policy(Device& device, const Records& records, bool targets);
  void add_critic_gradient(Device& device, Range rows);
  void add_actor_gradient(Device& device, Range rows);
  void reprioritize(Device& device, std::span<const ReplaySampler::Draw> draws);
  Lesson summarize(Device& device);
  Routine& routine_for_batch() { return gradients_.at(std::ssize(batch_.windows) - batch_.rows); }
  Records records_of(const Staged<std::byte>& all, Range rows) const;

  DdpgSettings settings_;
  Policy& policy_;
  Actors& actors_;
  std::uint64_t seed_;
  Network critic_network_;
  Index action_input_;
  Index value_output_;
  Trainee actor_;
  Trainee critic_;
  // Of a whole batch, by the rows that it has less than the largest. An uneven share is rounded up or down.
  std::array<Routine, 2> gradients_;
  ApplyStage apply_;
  NoisyActors explorers_;
  StepReplay replay_;
  ReplaySampler sampler_;
  Transitions batch_;
  std::optional<Hindsight> hindsight_;
  std::optional<GoalCheck> goal_check_;
  std::span<ReplaySampler::Draw> new_draws_;
  std::span<Index> first_new_rows_;  // of each slot: where the transitions of the last rollout begin
  DeviceSpan<float> next_outputs_;
  DeviceSpan<float> tallies_;
  Staged<float> priorities_;
  Staged<float> target_bounds_;

  NoisyActors::Extremes seen_;
  double least_reward_ = 0;
  double most_reward_ = 0;
  double most_priority_ = 1;  // which new transitions get
  std::array<Metric, 6> metrics_;
  std::string warning_;
};

}  // namespace lockstep
