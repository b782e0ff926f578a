#include "rollout/recurrent_states.hpp"

#include <algorithm>

namespace lockstep {

RecurrentStates::RecurrentStates(const MemoryScope& memory, const Graph& graph, const VectorEnv& envs)
    : envs_(envs), width_(graph.state_width()) {
  if (width_ == 0) return;
  const Index slots = envs.slots().count;
  states_ = memory.saved_device<float>("actors/recurrent_state", StateScope::kSharded,
                                       {slots, envs.spaces().players, width_});
  host_cleared_ = memory.pinned<std::uint8_t>("actors/cleared", {slots});
  cleared_ = memory.device<std::uint8_t>("actors/cleared", {slots});
}

void RecurrentStates::forget_ended(Device& device, Range slots) const {
  if (width_ == 0) return;
  const std::span<std::uint8_t> flags = envs_.of_slots(host_cleared_, slots);
  for (Index i = 0; i < slots.count; ++i) flags[i] = envs_.is_starting(slots.first + i) ? 1 : 0;
  if (std::ranges::count(flags, 1) == 0) return;
  device.upload(envs_.of_slots(cleared_, slots), flags);
  device.launch(ClearRows{rows(slots), envs_.of_slots(cleared_, slots), envs_.spaces().players * width_});
}

}  // namespace lockstep
