#pragma once

#include <array>
#include <optional>

#include "algorithms/off_policy/off_policy_learner.hpp"
#include "replay/goal_check.hpp"
#include "replay/hindsight.hpp"

namespace lockstep {

struct TransitionSettings {
  Index n_step = 1;
  Relabel relabel = Relabel::kNone;
  double relabel_share = 0;
  bool relabel_endings = false;  // where the environment can recompute them
  bool check_goals = false;
};

// An off-policy learner of one player's n-step transitions. It fills the replay, gathers and relabels batches, and
// keeps their priorities, so that an algorithm adds only its networks and losses.
class TransitionLearner : public OffPolicyLearner {
 public:
  void before_rollout() override;
  void before_step(Device& device, Range slots, Index step) override;
  void after_step(Range slots) override;
  void warm_up(const Runtime& runtime, GraphCapturer& capturer) override;

  // That of the last update.
  const Transitions& batch() const { return batch_; }

 protected:
  TransitionLearner(const LearnerContext& context, const OffPolicySettings& settings,
                    const TransitionSettings& transitions);

  // Updates the observation normaliser.
  void after_rollout(const Runtime& runtime, const Position& position) override;

  // Adds a kind of update, in which these networks step. Updates take the kinds in turn, so a delayed actor is in only
  // the last of them.
  void add_update(std::vector<TrainState*> stepped);
  Records records_of(const Staged<std::byte>& all, Range rows) const;
  // Where a loss writes the new priorities of these rows.
  DeviceSpan<float> new_priorities(Range rows) const { return new_priorities_.device.subspan(rows.first, rows.count); }

 private:
  struct UpdateKind {
    const OptimizerStep& step;
    // By how many rows a batch has less than the largest, since an uneven share is rounded up or down.
    std::array<CapturedGraph, 2> gradients = {};
  };

  // Adds the gradients of some rows of batch(), for the networks of this kind of update.
  virtual void add_gradients(Device& device, Range rows, Index kind) = 0;
  // After the updates. Appends their metrics, and returns how many there were.
  virtual Index add_metrics(Device& device, std::vector<Metric>& metrics) = 0;
  // Sees each new transition once, with the reward that relabelling gave it.
  virtual void observe_relabelled(const Transitions& /*batch*/) {}

  PriorityTree& priorities() final { return replay_.tree(); }
  Index stored() const final { return replay_.rows_written(); }
  void update(const Runtime& runtime, std::span<const ReplaySampler::Draw> draws) final;
  Index summarize(const Runtime& runtime, std::vector<Metric>& metrics) final;

  void observe_new_transitions(Index count, Random& random);
  void fill_warm_up_batch(Device& device);
  void warm_up_gradients(Device& device, GraphCapturer& capturer, Index kind);
  CapturedGraph& gradient_graph(Index kind);
  void queue_gradients(Device& device, Index kind);
  void learn_from_batch(const Runtime& runtime, Index kind);

  const OffPolicySettings& settings_;
  Policy& policy_;
  const Collector& collector_;
  VectorEnv& envs_;
  std::uint64_t seed_;
  StepReplay replay_;
  Transitions batch_;
  std::optional<Hindsight> hindsight_;
  std::optional<GoalCheck> goal_check_;
  std::deque<UpdateKind> kinds_;
  std::span<ReplaySampler::Draw> new_draws_;
  std::span<Index> first_new_rows_;  // of each slot: where the transitions of the last rollout begin
  Staged<float> new_priorities_;
  double max_priority_ = 1;  // which new transitions get
  float new_weight_ = 0;
};

}  // namespace lockstep
