#pragma once

#include <optional>

#include "distributed/group.hpp"
#include "rollout/sampling_actors.hpp"

namespace lockstep {

struct RolloutSettings {
  Index steps = 0;
  double gamma = 0;
  double gae_lambda = 0;
  bool normalize_rewards = false;
  bool clip_rewards = false;
  Index slice = 0;  // the steps between those at which recurrent states are kept
};

// What on-policy actors saw in one iteration, kept on the device as [steps, slots], with its values and advantages.
class Rollout {
 public:
  Rollout(const MemoryScope& memory, const RolloutSettings& settings, const Policy& policy, const ActingSide& side,
          std::uint64_t seed);

  // Plays with the policy as published. `first_step` counts the steps that each slot has taken before.
  void collect(Device& acting, Device& learning, Index first_step);
  // Pools the reward normaliser, then estimates values and advantages.
  void estimate(Device& device, const Group& world);
  // Runs the device's part of an acting step, and leaves samples from which a gradient is not zero.
  void warm_up(Device& acting, Device& learning, GraphCapturer& capturer);

  DeviceSpan<const std::byte> observations() const { return kept_.observations; }
  DeviceSpan<const float> actions() const { return kept_.actions; }
  DeviceSpan<const float> log_probabilities() const { return kept_.log_probabilities; }
  DeviceSpan<const float> values() const { return kept_.values; }
  DeviceSpan<const float> advantages() const { return advantages_; }
  std::span<const Ending> endings() const { return host_endings_; }
  // [slices, slots, width]: each slot's recurrent state at the start of each slice.
  DeviceSpan<const float> slice_states() const { return kept_.slice_states; }

 private:
  void note_rewards(Range slots, Index step);

  RolloutSettings settings_;
  const Policy& policy_;
  const VectorEnv& envs_;
  Index slots_;
  Trajectory kept_;
  std::optional<Trajectory> on_host_;  // where acting is apart
  SamplingActors players_;
  DeviceSpan<float> advantages_;
  DeviceSpan<float> rewards_;
  DeviceSpan<Ending> endings_;
  std::span<float> host_rewards_;
  std::span<Ending> host_endings_;
  std::optional<RunningMoments> return_moments_;
  std::span<double> discounted_returns_;
};

}  // namespace lockstep
