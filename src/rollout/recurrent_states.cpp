#include "rollout/recurrent_states.hpp"

#include <algorithm>

namespace lockstep {

RecurrentStates::RecurrentStates(const MemoryScope& memory, const Graph& graph, const VectorEnv& envs)
    : envs_(envs), width_(graph.state_width()) {
  if (width_ == 0) return;
  const Index slots = envs.slots().count;
  states_ = memory.saved_device<float>("actors/recurrent_state", StateScope::kSharded,
                                       {slots, envs.spaces().players, width_});
  cleared_ = {memory, "actors/cleared", {slots}};
}

void RecurrentStates::reset_at_episode_starts(Device& device, Range slots) const {
  if (width_ == 0) return;
  const std::span<std::uint8_t> flags = envs_.of_slots(cleared_.host, slots);
  for (Index i = 0; i < slots.count; ++i) flags[i] = envs_.is_starting(slots.first + i) ? 1 : 0;
  if (std::ranges::count(flags, 1) == 0) return;
  device.upload(envs_.of_slots(cleared_.device, slots), flags);
  device.launch(ClearRows{rows(slots), envs_.of_slots(cleared_.device, slots), envs_.spaces().players * width_});
}

}  // namespace lockstep
