#pragma once

#include <memory>

#include "device/gpu.hpp"
#include "distributed/group.hpp"

namespace lockstep {

// The middle stage of an update: sums device memory over all ranks, leaving the same bits on each.
class Reducer {
 public:
  virtual ~Reducer() = default;
  virtual void all_reduce_sum(DeviceSpan<float> values) = 0;
};

// For the CPU device, whose memory MPI can read.
std::unique_ptr<Reducer> make_mpi_reducer(const Group& world);

// `sharers` are the ranks on this rank's GPU, and `capacity` is the most values in one sum.
std::unique_ptr<Reducer> make_gpu_reducer(const Group& world, const Group& sharers, Gpu& gpu, Index capacity);

}  // namespace lockstep
