#pragma once

#include "device/staged.hpp"
#include "nn/graph.hpp"
#include "rollout/vector_env.hpp"

namespace lockstep {

// What a recurrent policy remembers for each player of each slot. Empty for a policy without LSTMs.
class RecurrentStates {
 public:
  RecurrentStates(const MemoryScope& memory, const Graph& graph, const VectorEnv& envs);

  DeviceSpan<float> rows() const { return states_; }
  DeviceSpan<float> rows(Range slots) const { return envs_.of_slots(states_, slots); }
  Index width() const { return width_; }

  // Clears the rows of slots that are at the start of an episode. Call it before each step.
  void reset_at_episode_starts(Device& device, Range slots) const;

 private:
  const VectorEnv& envs_;
  Index width_;
  DeviceSpan<float> states_;
  Staged<std::uint8_t> cleared_;
};

}  // namespace lockstep
