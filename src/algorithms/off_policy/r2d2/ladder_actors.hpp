#pragma once

#include "algorithms/off_policy/r2d2/initial_priorities.hpp"
#include "device/staged.hpp"
#include "replay/sampler.hpp"
#include "rollout/acting_side.hpp"
#include "rollout/recurrent_states.hpp"

namespace lockstep {

// The legal actions of these records.
LegalActions legal_actions(const Spaces& spaces, const Records& records);

// Runs the duelling head over the network's outputs for these records.
void write_action_values(Device& device, const Policy& policy, const Records& records, DeviceSpan<float> values);

// Plays epsilon-greedily into a replay. Each player takes a rung of a ladder of exploration rates for each episode.
class LadderActors {
 public:
  LadderActors(const ActingSide& side, const R2d2Settings& settings, std::uint64_t seed);

  // `first_step` counts the steps that each slot has taken before.
  void collect(Device& device, SequenceReplay& replay, const ReplaySampler& sampler, Index first_step);
  void warm_up(Device& device, GraphCapturer& capturer);

 private:
  void value_actions(Device& device, Range slots, bool advance) const;
  void prepare(Device& device, SequenceReplay& replay, const ReplaySampler& sampler, Range slots, Index step);
  void choose(Index row, Index step);
  void store(Index slot, SequenceReplay& replay, const ReplaySampler& sampler);
  std::span<const float> weights(Index slot, const ReplaySampler& sampler);

  const R2d2Settings& settings_;
  Policy& policy_;
  VectorEnv& envs_;
  std::uint64_t seed_;
  Index players_;
  Index agents_;
  Index options_;
  Bytes record_bytes_;
  RecurrentStates states_;
  InitialPriorities initial_priorities_;
  DeviceSpan<std::byte> observations_;
  Staged<float> values_;
  std::span<float> epsilons_;
  std::span<float> weights_;
  std::span<float> host_states_;
  bool records_;
  GroupGraphs graphs_;
};

}  // namespace lockstep
