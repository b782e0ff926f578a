#pragma once

#include "device/staged.hpp"
#include "rollout/acting_side.hpp"
#include "rollout/recurrent_states.hpp"

namespace lockstep {

// What acting leaves of some steps, as [steps, slots].
struct Trajectory {
  DeviceSpan<std::byte> observations;
  DeviceSpan<float> actions;
  DeviceSpan<float> log_probabilities;
  DeviceSpan<float> values;
  DeviceSpan<float> final_values = {};  // of the true last observation, where an episode was truncated
  DeviceSpan<float> slice_states = {};  // [slices, slots, width]: recurrent states at the start of each slice

  // Observations and values have one more step than the rest.
  static Trajectory declare(const MemoryScope& memory, const PolicyDescription& policy, Index steps, Index slice,
                            Index slots);
};

// Plays a stochastic policy into a trajectory.
class SamplingActors {
 public:
  SamplingActors(const ActingSide& side, const Trajectory& trajectory, Index slice, std::uint64_t seed);

  // Otherwise values are left to be worked out later, in larger batches.
  bool gives_values() const { return gives_values_; }

  // Fills the trajectory, and calls note(slots, step) after each step of some slots. `first_step` counts the steps that
  // each slot has taken before.
  template <class Note>
  void collect(Device& device, Index first_step, const Note& note) {
    const Network::FrozenWeights frozen(policy_.network(), device);
    envs_.play(
        device, steps_, [&](Index group, Index step) { queue(device, group, step, first_step + step); },
        [&](Index group, Index step) {
          take(device, envs_.group(group), step);
          note(envs_.group(group), step);
        });
    conclude(device);
  }

  // Runs the device's part of a step, to no effect.
  void warm_up(Device& device, GraphCapturer& capturer);

 private:
  // The part of an array of [steps, slots] that these slots have at a step.
  template <class T>
  DeviceSpan<T> at(DeviceSpan<T> all, Index step, Range slots, Index width = 1) const {
    return all.subspan((step * slots_ + slots.first) * width, slots.count * width);
  }

  void act(Device& device, const Trajectory& into, Index step, Range slots, Exploration exploration,
           DeviceSpan<float> states) const;
  void act_at_cursor(Device& device, Index group) const;
  void queue(Device& device, Index group, Index step, Index step_of_run);
  void take(Device& device, Range slots, Index step);
  void conclude(Device& device);

  Policy& policy_;
  VectorEnv& envs_;
  Trajectory trajectory_;
  std::uint64_t seed_;
  Index slots_;
  Index steps_;
  Index slice_;
  Bytes record_bytes_;
  Index action_width_;
  RecurrentStates states_;
  bool gives_values_;
  bool records_;
  DeviceSpan<std::byte> final_observations_;
  // A recording has fixed addresses, so it works in one step's arrays and copies them to where a cursor points.
  Trajectory one_step_;
  Staged<Index> cursors_;  // for each group, the step of the trajectory and that of the run
  GroupGraphs graphs_;
};

}  // namespace lockstep
