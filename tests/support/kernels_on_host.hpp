// Runs a kernel as a GPU would, thread for thread, from the code that nvcc compiles.
#pragma once

#include <array>
#include <barrier>
#include <cstring>
#include <thread>
#include <vector>

#include "kernels/grid.hpp"

namespace lockstep {

// A thread that reads what another writes, with no barrier between them, goes wrong in one order or the other.
enum class ThreadOrder { kAscending, kDescending };

template <class Body>
void for_each_index(Index count, ThreadOrder order, Body body) {
  for (Index i = 0; i < count; ++i) body(order == ThreadOrder::kAscending ? i : count - 1 - i);
}

template <class Body>
void for_each_index(Dim3 size, ThreadOrder order, Body body) {
  for_each_index(size.z, order, [&](unsigned z) {
    for_each_index(size.y, order, [&](unsigned y) {
      for_each_index(size.x, order, [&](unsigned x) { body(Dim3{x, y, z}); });
    });
  });
}

struct HostThreads {
  int count;
  ThreadOrder order;

  template <class Body>
  void for_each(Body body) const {
    for_each_index(count, order, body);
  }
};

// Shared memory starts as NaNs.
template <HasBlockKernel Functor>
void run_blocks_on_host(const Functor& functor, ThreadOrder order) {
  using Blocks = BlockKernel<Functor>;
  if (is_skipped(functor)) return;
  for_each_index(Blocks::blocks(functor), order, [&](Index block) {
    typename Blocks::Shared shared;
    std::memset(&shared, 0xFF, sizeof shared);
    Blocks::run(functor, block, shared, HostThreads{Blocks::kThreads, order});
  });
}

// The half warp that starts at `index`, with a host thread for each lane, since a shuffle waits for all of them.
template <IsTeamKernel Functor>
void run_half_warp_on_host(const Functor& functor, const ThreadIndex& index) {
  std::array<float, kTeamLanes> passed{};
  std::barrier barrier(kTeamLanes);
  std::vector<std::jthread> lanes;
  lanes.reserve(kTeamLanes);
  for (int lane = 0; lane < kTeamLanes; ++lane) {
    lanes.emplace_back([&, lane] {
      ThreadIndex own = index;
      own.thread.x += lane;
      run_thread(functor, functor.extent(), own, [&](float value, int source) {
        passed.at(lane) = value;
        barrier.arrive_and_wait();
        const float received = passed.at(source);
        barrier.arrive_and_wait();
        return received;
      });
    });
  }
}

template <class Functor>
void run_on_host(const Functor& functor, ThreadOrder order) {
  if constexpr (HasBlockKernel<Functor>) {
    if (BlockKernel<Functor>::blocks(functor) > 0) {
      run_blocks_on_host(functor, order);
      return;
    }
  }
  const Extent extent = functor.extent();
  if (extent.rows * extent.columns == 0) return;
  const LaunchConfig config = launch_config<Functor>(extent);
  for_each_index(config.grid, order, [&](Dim3 block) {
    for_each_index(config.block, order, [&](Dim3 thread) {
      if constexpr (IsTeamKernel<Functor>) {
        if (thread.x % kTeamLanes == 0) run_half_warp_on_host(functor, {config, block, thread});
      } else {
        run_thread(functor, extent, {config, block, thread}, nullptr);
      }
    });
  });
}

}  // namespace lockstep
