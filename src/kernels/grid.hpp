#pragma once

#include <algorithm>
#include <bit>

#include "kernels/kernel.hpp"
#include "kernels/team.hpp"
#include "kernels/vectorized.hpp"

// How a functor's extent is laid over CUDA's threads. Tests run the same code on the host, thread for thread.
namespace lockstep {

inline constexpr int kBlockThreads = 128;
inline constexpr int kWarpThreads = 32;
inline constexpr Index kMaxGridY = 65'535;

struct Dim3 {
  unsigned x = 1;
  unsigned y = 1;
  unsigned z = 1;
};

struct LaunchConfig {
  Dim3 grid;
  Dim3 block;
};

// CUDA's gridDim and blockDim, blockIdx and threadIdx. Columns lie along x, and rows along y and then z, so that no
// thread loops or divides to find its place.
struct ThreadIndex {
  LaunchConfig config;
  Dim3 block;
  Dim3 thread;

  LOCKSTEP_HOST_DEVICE Index row() const {
    return Index{block.z * config.grid.y + block.y} * config.block.y + thread.y;
  }
  LOCKSTEP_HOST_DEVICE Index column() const { return Index{block.x} * config.block.x + thread.x; }
};

template <class Functor>
LOCKSTEP_HOST_DEVICE Index threads_per_row(Index columns) {
  if constexpr (IsTeamKernel<Functor>) {
    return kTeamLanes;
  } else if constexpr (IsVectorized<Functor>) {
    return (columns + kVectorSize<typename Functor::Element> - 1) / kVectorSize<typename Functor::Element>;
  } else {
    return columns;
  }
}

// For an extent that is not empty. Narrow rows share a warp, and a block is wider than a warp only for want of rows.
template <class Functor>
LaunchConfig launch_config(Extent extent) {
  const auto rounded_up = [](Index count, Index limit) {
    return std::bit_ceil(static_cast<unsigned>(std::min(count, limit)));
  };
  const Index columns = threads_per_row<Functor>(extent.columns);
  const unsigned height = rounded_up(extent.rows, kBlockThreads / rounded_up(columns, kWarpThreads));
  const unsigned width = kBlockThreads / height;
  const Index row_blocks = divide_up(extent.rows, height);
  const Index layers = divide_up(row_blocks, kMaxGridY);
  return {{static_cast<unsigned>(divide_up(columns, width)), static_cast<unsigned>(divide_up(row_blocks, layers)),
           static_cast<unsigned>(layers)},
          {width, height, 1}};
}

// All that one thread of a launch does.
template <class Functor, class Shuffle>
LOCKSTEP_HOST_DEVICE void run_thread(const Functor& functor, Extent extent, const ThreadIndex& index,
                                     [[maybe_unused]] Shuffle shuffle) {
  const Index row = index.row();
  const Index column = index.column();
  if (row >= extent.rows || column >= threads_per_row<Functor>(extent.columns) || is_skipped(functor)) return;
  if constexpr (IsTeamKernel<Functor>) {
    functor.reduce(row, WarpTeam<Shuffle>{static_cast<int>(column), shuffle});
  } else if constexpr (IsVectorized<Functor>) {
    run_vector(functor, row, column, extent.columns);
  } else {
    functor(row, column);
  }
}

}  // namespace lockstep
