#pragma once

#include <array>

#include "rollout/actor.hpp"
#include "rollout/device_rollout.hpp"
#include "rollout/recurrent_states.hpp"

namespace lockstep {

// Follows a rollout. `slots` are a group of the rank's, and `step` counts the steps that each has taken before.
// Slots on the device call only before_rollout() and queue_after_rollout().
class StepObserver {
 public:
  virtual ~StepObserver() = default;

  virtual void before_rollout() {}
  // The slots' observations and recurrent states are those that the policy is about to act on.
  virtual void before_act(Device& /*device*/, Range /*slots*/, Index /*step*/) {}
  // The actions are in the environments' buffers, where they may be changed.
  virtual void before_step(Device& /*device*/, Range /*slots*/, Index /*step*/) {}
  virtual void after_step(Range /*slots*/) {}
  // Work on a whole kept trajectory, on the learner's device, that the collector's wait is to cover.
  virtual void queue_after_rollout(Device& /*device*/) {}
};

// Steps environments with a policy's actions, for training, evaluation and video alike.
class Collector {
 public:
  // `memory` is the learner's, in which the trajectory ends up.
  Collector(const MemoryScope& memory, const Actor& actor, const TrajectorySpec& spec);
  explicit Collector(const Actor& actor) : Collector(actor.memory, actor, {}) {}

  VectorEnv& envs() const { return envs_; }
  const Policy& policy() const { return policy_; }
  // Empty unless the spec keeps steps. It stays at one address, so CUDA graphs may read it.
  const Trajectory& trajectory() const { return trajectory_; }
  // Of each row at its last step, on the host. The actions are in the policy's units.
  std::span<const float> actions() const { return host_actions_; }
  std::span<const float> head_outputs() const { return host_head_outputs_; }
  // If the spec has them, how often each row explores. The learner sets them, and checkpoints keep them.
  std::span<float> epsilons() const { return epsilons_.host; }
  const RecurrentStates& recurrent_states() const { return states_; }

  // Captures a step, or with slots on the device a whole rollout. It changes the weights and the slots' state, so it
  // comes before there are any. `keys` are those that the slots will have.
  void capture(Device& device, GraphCapturer& capturer, const EpisodeKeys& keys);
  // Runs the network to no effect, so that libraries take their memory now.
  void warm_up(Device& device);
  // Takes the spec's steps. `first_step` counts those that each slot has taken before.
  void collect(Device& device, ActMode mode, Index first_step, StepObserver& observer);
  // After collect(), completes the trajectory on the learner's device, and waits for it.
  void finish_trajectory(Device& learning, StepObserver& observer);

 private:
  struct StepArrays {
    DeviceSpan<std::byte> observations;
    PolicyOutputs outputs;
  };

  // Some slots' part of one step of a trajectory's array.
  template <class T>
  DeviceSpan<T> at(DeviceSpan<T> all, Index step, Range slots, Index width = 1) const {
    return all.subspan((step * rows_ + slots.first * players_) * width, slots.count * players_ * width);
  }
  void declare_trajectory(const MemoryScope& learning, const MemoryScope& acting);
  StepArrays arrays_at(const Trajectory& trajectory, Index step, Range slots) const;
  StepArrays arrays_for_acting(Index step, Range slots) const;
  void queue_policy(Device& device, const StepArrays& arrays, Range slots, ActMode mode, RandomKey key) const;
  void queue_for_graph(Device& device, Index group) const;
  void start_step(Device& device, Index group, ActMode mode, Index step, Index first_step, StepObserver& observer);
  void send_step(Device& device, Index group, Index step, Index first_step, StepObserver& observer);
  void receive_step(Device& device, Index group, Index step, StepObserver& observer);
  void capture_step(Device& device, GraphCapturer& capturer, Index group);
  void keep_outcome(Range slots, Index step) const;
  void keep_final_observations(Device& device, Range slots, Index step);
  void keep_truncations(Device& device, Range slots, Index step);
  void keep_last_observations(Device& device);
  void queue_values(Device& device, Range steps) const;
  void queue_last_values(Device& device) const;
  void upload_trajectory(Device& learning) const;

  TrajectorySpec spec_;
  Policy& policy_;
  VectorEnv& envs_;
  Index players_;
  Index rows_;
  Bytes record_bytes_;
  Index action_width_;
  RecurrentStates states_;
  bool is_host_copy_;
  bool computes_values_;
  Index steps_valued_together_;  // while the workers step; 0 if they are valued another way
  bool captures_;
  Trajectory trajectory_;
  Trajectory acted_;  // what acting writes to: `trajectory_`, or its like on the host
  // A graph has fixed addresses, so it works in these and copies them to the step that the cursor names.
  Trajectory one_step_;
  Staged<Index> cursors_;  // for each group, the step of the rollout and that of the run
  std::array<CapturedGraph, VectorEnv::kMaxGroups> graphs_;
  std::optional<Truncations> truncations_;
  std::optional<DeviceRollout> device_rollout_;
  std::span<float> host_actions_;
  std::span<float> host_head_outputs_;
  Staged<float> epsilons_;
};

}  // namespace lockstep
