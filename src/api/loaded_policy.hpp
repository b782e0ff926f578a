#pragma once

#include <optional>

#include "checkpoint/stored_policy.hpp"
#include "device/rank_memory.hpp"
#include "nn/policy.hpp"

namespace lockstep {

// A saved policy that acts on the CPU for a few rows, outside any job.
class LoadedPolicy {
 public:
  LoadedPolicy(const StoredPolicy& stored, Index rows);

  const Spaces& spaces() const { return parts_.value().policy.description().spaces; }
  // The most likely actions for a record of each row, within their bounds.
  void act(std::span<const std::byte> records, std::span<float> actions);
  // At the start of a row's episode.
  void reset_state(Index row);

 private:
  struct Parts {
    Parts(const MemoryScope& memory, const PolicyDescription& description, Index rows);

    Policy policy;
    StateFiles files;
    DeviceSpan<std::byte> records;
    DeviceSpan<float> actions;
    DeviceSpan<float> states;
  };

  std::unique_ptr<Device> device_;
  std::unique_ptr<RankMemory> memory_;
  std::optional<Parts> parts_;
};

}  // namespace lockstep
