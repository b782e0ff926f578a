#pragma once

#include "kernels/record_step.hpp"
#include "nn/policy.hpp"

namespace lockstep {

// The true last observations of truncated episodes, kept until they are valued in one batch. Keeping one for every step
// would double the trajectory.
class Truncations {
 public:
  // Slots on the device fill steps() themselves. `final_values` is the trajectory's array.
  Truncations(const MemoryScope& memory, const Policy& policy, Index capacity, bool from_host,
              DeviceSpan<float> final_values);

  const TruncatedSteps& steps() const { return steps_; }
  void queue_values(Device& device) const;

  // For slots on the host, after a step. The first values the list early if `count` more would not fit. The second
  // gives the place for the record of a sample, whose recurrent state the third then takes from that row of `states`.
  void make_room(Device& device, Index count);
  std::span<std::byte> add(Index sample, Index row);
  void copy_states(Device& device, DeviceSpan<const float> states);
  // Values and empties the list. The device must finish before the next add().
  void flush(Device& device);

 private:
  const Policy& policy_;
  DeviceSpan<float> final_values_;
  TruncatedSteps steps_;
  DeviceSpan<float> values_;
  std::span<std::byte> host_observations_;
  std::span<Index> host_samples_;
  Staged<Index> state_rows_;
  Index count_ = 0;
  Index first_added_ = 0;
};

}  // namespace lockstep
