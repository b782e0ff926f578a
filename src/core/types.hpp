#pragma once

#include <cstdint>
#include <span>
#include <type_traits>

// Marks code that is compiled for the CPU and, under nvcc, for the GPU as well.
#ifdef __CUDACC__
#define LOCKSTEP_HOST_DEVICE __host__ __device__
#else
#define LOCKSTEP_HOST_DEVICE
#endif

namespace lockstep {

using Index = std::int64_t;
using Bytes = std::int64_t;

inline constexpr Bytes kKiB = 1024;
inline constexpr Bytes kMiB = 1024 * kKiB;
inline constexpr Bytes kGiB = 1024 * kMiB;

LOCKSTEP_HOST_DEVICE constexpr Index divide_up(Index value, Index divisor) { return (value + divisor - 1) / divisor; }
LOCKSTEP_HOST_DEVICE constexpr Index round_up(Index value, Index multiple) {
  return divide_up(value, multiple) * multiple;
}

// Structs that hold nothing but doubles, as one array for an allreduce or a checkpoint.
template <class T>
std::span<double> as_doubles(std::span<T> structs) {
  static_assert(alignof(T) == alignof(double) && std::is_trivially_copyable_v<T>);
  return {reinterpret_cast<double*>(structs.data()), structs.size_bytes() / sizeof(double)};
}

struct Range {
  Index first = 0;
  Index count = 0;

  constexpr Index end() const { return first + count; }
  bool operator==(const Range&) const = default;
};

// Part `part` of `total` items split into `parts` contiguous runs, the longer ones first.
constexpr Range share_of(Index total, Index part, Index parts) {
  const Index each = total / parts;
  const Index spare = total % parts;
  return {part * each + (part < spare ? part : spare), each + (part < spare ? 1 : 0)};
}

}  // namespace lockstep
