#pragma once

#include <algorithm>

#include "core/types.hpp"

// Memory that libraries take for themselves, and that a plan can therefore only estimate. docs/explanations/memory.md
// says where each figure comes from. A job measures what it finds at start-up, and plans with that: on the host, where
// it is more.
namespace lockstep::reserve {

// Memory that depends on the libraries a site has built with: what they hold once loaded, and what running adds.
struct FromLoad {
  Bytes minimum;
  Bytes growth;

  // In whole MiB, because the reading varies by a few pages from one start to the next.
  constexpr Bytes given(Bytes loaded) const { return std::max(minimum, loaded / kMiB * kMiB + growth); }
};

// Host, each rank.
inline constexpr FromLoad kProcess{3 * kMiB, kMiB};
inline constexpr Bytes kCheckpointWriter = kMiB;
inline constexpr Bytes kMpi = 1280 * kKiB;
inline constexpr Bytes kOneDnnThread = kMiB;            // each after the first
inline constexpr Bytes kMaxPackedOperands = 2 * kMiB;   // each thread's
inline constexpr Bytes kConvolutionCode = 1792 * kKiB;  // which oneDNN generates for each shape as it is met
inline constexpr Bytes kBf16Code = 3 * kMiB;            // likewise
inline constexpr Bytes kCudnnOnHost = 256 * kMiB;
inline constexpr Bytes kCudaOnHost = 512 * kMiB;
inline constexpr Bytes kNcclOnHost = 256 * kMiB;

// Host, each node. Its ranks share the pages of a library's code.
inline constexpr FromLoad kProgramCode{14 * kMiB, 6 * kMiB};
inline constexpr Bytes kOneDnnCode = 2 * kMiB;  // for matrix products, and as much for convolutions
inline constexpr Bytes kMpiCode = 14 * kMiB;
inline constexpr Bytes kLauncher = 6 * kMiB;
inline constexpr Bytes kMargin = 2 * kMiB;

// Device.
inline constexpr Bytes kContext = 600 * kMiB;
inline constexpr Bytes kCublas = 32 * kMiB;
inline constexpr Bytes kLibraryKernels = 96 * kMiB;  // those that load after the measurement
inline constexpr Bytes kCudnn = 128 * kMiB;
inline constexpr Bytes kGraphs = 32 * kMiB;
inline constexpr Bytes kNccl = 700 * kMiB;
inline constexpr Bytes kAllocationUnit = 2 * kMiB;

}  // namespace lockstep::reserve
