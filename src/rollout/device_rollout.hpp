#pragma once

#include "device/captured_graph.hpp"
#include "rollout/recurrent_states.hpp"
#include "rollout/trajectory.hpp"
#include "rollout/truncations.hpp"

namespace lockstep {

// The steps of a rollout with slots on the device: act, step and record, with no copy and no wait. They are one
// graph, unless the simulator is another process: then each step's acting is.
class DeviceRollout {
 public:
  // `truncated` may be empty. All that is passed by reference outlives it.
  DeviceRollout(const MemoryScope& memory, const Policy& policy, VectorEnv& envs, const RecurrentStates& states,
                const TrajectorySpec& spec, const Trajectory& trajectory, const TruncatedSteps& truncated,
                bool computes_values);

  // Before the slots have any state, which its trial changes.
  void capture(Device& device, GraphCapturer& capturer, const EpisodeKeys& keys);
  void queue(Device& device, Index first_step);

 private:
  void queue_start(Device& device, Index first_step);
  void queue_acting(Device& device) const;
  void queue_outcome(Device& device) const;
  void queue_step(Device& device) const;
  void capture_acting(Device& device, GraphCapturer& capturer);
  bool is_remote() const { return envs_.on_device()->remote() != nullptr; }

  const Policy& policy_;
  VectorEnv& envs_;
  ActionNoise noise_;
  std::vector<ActionScale> scales_;
  Staged<ActionScale> staged_scales_;
  PolicyOutputs outputs_;
  RecordStep record_;
  CapturedGraph graph_;
};

}  // namespace lockstep
