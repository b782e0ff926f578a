#pragma once

#include "rollout/group_actor.hpp"
#include "rollout/truncations.hpp"

namespace lockstep {

// The trajectory of agents that share a policy. A step of it runs from one of an agent's turns to its next, and earns
// the rewards between them. One that is unfinished when the rollout ends is carried over, and opens the next.
class GroupRollout {
 public:
  // `memory` is the learner's, in which the trajectory ends up.
  GroupRollout(const MemoryScope& memory, const Actor& actor, const std::vector<Index>& agents,
               std::span<const Side> sides, const TrajectorySpec& spec);

  const GroupActor& actor() const { return actor_; }
  const Trajectory& trajectory() const { return trajectory_; }

  void capture(Device& device, GraphCapturer& capturer);
  void begin(Device& device);
  // In place of GroupActor::observe().
  void start_turns(Device& device, Range slots);
  void after_step(Device& device, Range slots);
  void end(Device& device);
  // After end() and a wait for the device that acted.
  void upload(Device& learning) const;

 private:
  struct StepArrays {
    DeviceSpan<std::byte> observations;
    DeviceSpan<float> actions;
    DeviceSpan<float> head_outputs;
  };

  // Of the row's newest step.
  Index newest(Index row) const { return (begun_[row] - 1) * rows_ + row; }
  void complete(Index row, Ending ending);
  template <class T>
  void move(Device& device, DeviceSpan<T> own, DeviceSpan<T> all, DeviceSpan<const Index> places, Range rows,
            bool gathers = false) const;
  void move_steps(Device& device, const StepArrays& own, DeviceSpan<const Index> places, Range rows,
                  bool gathers) const;
  void store(Device& device, Range rows) const;
  void queue_values(Device& device, DeviceSpan<const std::byte> records, DeviceSpan<const float> states,
                    DeviceSpan<const Index> places) const;

  TrajectorySpec spec_;
  VectorEnv& envs_;
  Index members_;
  Index rows_;
  bool is_host_copy_;
  GroupActor actor_;
  Trajectory trajectory_;
  Trajectory acted_;  // what acting writes to: `trajectory_`, or its like on the host
  Truncations truncations_;
  std::span<Index> begun_;  // each row's steps in this rollout
  // Of each row's newest step: whether it is unfinished, its rewards so far, and the recurrent state before it.
  std::span<std::uint8_t> is_open_;
  std::span<float> open_rewards_;
  DeviceSpan<float> open_states_;
  StepArrays carried_;
  // In the trajectory, by row, or -1: of this turn, of its recurrent state, and of what is carried over.
  Staged<Index> places_;
  Staged<Index> state_places_;
  Staged<Index> carried_places_;
};

}  // namespace lockstep
