#pragma once

#include "algorithms/off_policy/ddpg/ddpg_config.hpp"

namespace lockstep {

// Plays a deterministic policy with noise, into a replay. Actions are stored with -1 and 1 standing for their bounds.
class NoisyActors {
 public:
  // Of the rewards and the discounted returns in a rollout. The least are negated, so that one maximum pools them all.
  struct Extremes {
    double negated_min_reward = 0;
    double max_reward = 0;
    double negated_min_return = -Interval::kHuge;
    double max_return = -Interval::kHuge;
  };

  NoisyActors(const ActingSide& side, const DdpgSettings& settings, std::uint64_t seed);

  // `weight` is that of the new transitions. `first_step` counts the steps that each slot has taken before.
  Extremes collect(Device& device, StepReplay& replay, Index first_step, float weight);
  void warm_up(Device& device, GraphCapturer& capturer);

 private:
  void act(Device& device, Range slots) const;
  void take(Range slots, Index step, StepReplay& replay, float weight);
  void explore(Index slot, Index step);
  void note(Index slot);

  const DdpgSettings& settings_;
  const Policy& policy_;
  VectorEnv& envs_;
  std::uint64_t seed_;
  DeviceSpan<std::byte> observations_;
  DeviceSpan<float> actions_;
  std::span<float> unit_actions_;
  std::span<double> returns_;  // the discounted return so far, and the discount
  bool records_;
  GroupGraphs graphs_;
  Extremes seen_;
};

}  // namespace lockstep
