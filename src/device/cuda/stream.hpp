#pragma once

#include <functional>
#include <optional>

#include "device/cuda/collective.hpp"
#include "device/cuda/status.hpp"
#include "device/gpu.hpp"

namespace lockstep {

// A rank's one CUDA stream, with the NCCL communicator whose work may stall it. Every wait has a deadline.
class GpuStream {
 public:
  explicit GpuStream(const GpuOptions& options);

  // Makes the device current in the calling thread.
  void bind() const;
  // The stream, once there is room in the driver's queue for this many more entries.
  cudaStream_t next(Index entries = 1);
  void synchronize();
  // Waits for all work, before something is freed. False if it is stuck or has failed.
  bool drain() noexcept;

  DeviceResource capture(const std::function<void()>& work);
  void launch(const DeviceResource& graph);

  bool has_collective() const { return collective_.has_value(); }
  void join_collective(const CollectiveId& id, int member, int members);
  void all_reduce(DeviceSpan<float> values);
  void leave_collective();

 private:
  template <class Query>
  void await(Query query, const char* call);

  int ordinal_;
  double deadline_seconds_;
  Progress& shown_;
  Owned<cudaStream_t, cudaStreamDestroy> stream_;
  Owned<cudaEvent_t, cudaEventDestroy> milestone_;
  Index queued_ = 0;  // entries since the milestone
  bool stuck_ = false;
  std::optional<Index> captured_;  // entries, during a capture
  std::optional<Collective> collective_;
};

}  // namespace lockstep
