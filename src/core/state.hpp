#pragma once

#include <cstddef>
#include <span>
#include <string>
#include <vector>

#include "core/device_span.hpp"
#include "core/shape.hpp"

namespace lockstep {

enum class StateScope {
  kReplicated,  // the same bits on every rank
  kSharded,     // the first dimension runs over this rank's slots
  kReplay,      // sharded too, and so large that a checkpoint may leave it out; all zeros is an empty replay
};

// Which checkpoints hold the replay.
enum class ReplaySaving { kNone, kAll, kNewest };

// One named array that a run needs in order to continue. It lives in `host` or in `device`.
struct StateEntry {
  std::string name;
  StateScope scope = StateScope::kReplicated;
  DType type = DType::kFloat32;
  Shape shape;
  std::span<std::byte> host = {};
  DeviceSpan<std::byte> device = {};
  bool is_optional = false;  // it stays zero if a shard has no array of its name and shape

  Bytes bytes() const { return element_count(shape) * size_of(type); }
};

// Of the arrays of one group of agents, in a run that has several.
inline constexpr std::string_view kGroupsFolder = "groups/";
inline std::string group_prefix(const std::string& group) { return std::string(kGroupsFolder) + group + "/"; }

using StateList = std::vector<StateEntry>;

}  // namespace lockstep
