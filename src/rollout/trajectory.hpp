#pragma once

#include <limits>

#include "device/staged.hpp"
#include "nn/policy.hpp"

namespace lockstep {

// What a learner wants of collecting. Memory is declared only for that.
struct TrajectorySpec {
  Index steps = 1;  // of each slot in a rollout
  // Whether every step is kept in a Trajectory. Otherwise a StepObserver takes what it needs, as into a replay.
  bool keeps_steps = false;
  bool needs_values = true;  // of the steps that are kept, and what the head tells of their actions
  bool keeps_final_observations = false;
  Index state_interval = 1;  // the steps between those whose recurrent states are kept
  float reward_clip = std::numeric_limits<float>::infinity();  // of the rewards that are kept
  bool downloads_head_outputs = false;
  bool updates_normalizer = false;  // with the observations that are acted on
  bool has_row_epsilons = false;    // which the learner sets, in place of the noise's
  ActionNoise noise = {};
};

// The steps of one rollout, as [steps, rows], where row = slot * players + player. In a group's, a row has one agent's
// own turns, and then padding.
struct Trajectory {
  Trajectory() = default;
  // Without rewards and endings, which come from the host.
  Trajectory(const MemoryScope& memory, const Policy& policy, const TrajectorySpec& spec, Range job_rows)
      : rows(job_rows), samples(spec.steps * rows.count) {
    const Spaces& spaces = policy.description().spaces;
    const Index valued = spec.needs_values ? rows.count : 0;
    observations = memory.device<std::byte>("observations", {spec.steps + 1, rows.count, spaces.record_bytes()});
    actions = memory.device<float>("actions", {spec.steps, rows.count, spaces.action_width()});
    head_outputs = memory.device<float>("log_probabilities", {spec.steps, valued, policy.head().output_width()});
    values = memory.device<float>("values", {spec.steps + 1, valued});
    final_values = memory.device<float>("final_values", {spec.steps, valued});
    if (spec.keeps_final_observations)
      final_observations =
          memory.device<std::byte>("final_observations", {spec.steps, rows.count, spaces.record_bytes()});
    recurrent_states = memory.device<float>(
        "recurrent_states", {spec.steps / spec.state_interval, rows.count, policy.description().graph.state_width()});
  }

  // Empty unless there may be padding, as kernels take them.
  DeviceSpan<const Ending> padded_endings() const { return is_padded ? endings.device : DeviceSpan<Ending>(); }
  // From a policy that acted on the host beside a GPU.
  void upload_from(Device& device, const Trajectory& on_host) const {
    device.upload(observations, host_view(on_host.observations));
    device.upload(final_observations, host_view(on_host.final_observations));
    for (const auto array : {&Trajectory::actions, &Trajectory::head_outputs, &Trajectory::values,
                             &Trajectory::final_values, &Trajectory::recurrent_states})
      device.upload(this->*array, host_view(on_host.*array));
  }

  Range rows;         // numbered in the whole job
  Index samples = 0;  // without padding
  bool is_padded = false;
  bool has_values = false;                   // from collecting; if not, they cost less in one large batch afterwards
  DeviceSpan<std::byte> observations;        // with one more step than the rest
  DeviceSpan<std::byte> final_observations;  // the true last one, where an episode ended
  DeviceSpan<float> actions;                 // in the policy's units
  DeviceSpan<float> head_outputs;
  DeviceSpan<float> values;            // with one more step too
  DeviceSpan<float> final_values;      // of the true last observation, where an episode was truncated
  DeviceSpan<float> recurrent_states;  // at the start of each state_interval
  Staged<float> rewards;
  Staged<Ending> endings;
};

}  // namespace lockstep
