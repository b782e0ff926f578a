#pragma once

#include <cstdint>

#include "core/device_span.hpp"

namespace lockstep {

// Of a step. kPadding marks a place in a trajectory that holds none, since its agent took fewer turns than there is
// room for.
enum class Ending : std::uint8_t { kNone, kTerminated, kTruncated, kPadding };

// `endings` is empty for a trajectory that has no padding.
LOCKSTEP_HOST_DEVICE inline bool is_padding(DeviceSpan<const Ending> endings, Index sample) {
  return !endings.empty() && endings[sample] == Ending::kPadding;
}

}  // namespace lockstep
