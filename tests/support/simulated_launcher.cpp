// Takes the place of launcher.cu, so that the real CUDA back end runs its functors on the simulated node.
#include <fmt/format.h>

#include <array>

#include "device/cuda/launcher.hpp"
#include "simulated_gpu/launch.hpp"
#include "support/block_kernels.hpp"

namespace lockstep {

namespace {

// The spans that this launch has already found to be device memory; asking for every element would be slow.
thread_local std::array<std::pair<const void*, Bytes>, 64> checked_spans;

}  // namespace

void check_device_access(const void* data, Index size, Index element_bytes, Index index) {
  if (index < 0 || index >= size)
    simulated_gpu::violation(fmt::format("a kernel touched element {} of {}", index, size));
  const std::pair span(data, size * element_bytes);
  auto& known = checked_spans[reinterpret_cast<std::uintptr_t>(data) * 0x9E3779B97F4A7C15 >> 58];
  if (known == span) return;
  if (!simulated_gpu::is_device_range(data, span.second))
    simulated_gpu::violation("a kernel touched memory that is not the device's");
  known = span;
}

cudaError_t launch_kernel(const Kernel& kernel, cudaStream_t stream) {
  return std::visit(
      [stream]<class Functor>(const Functor& functor) {
        const Extent extent = functor.extent();
        return simulated_gpu::launch(stream, [functor, extent] {
          checked_spans = {};
          if constexpr (HasBlockKernel<Functor>) {
            if (run_blocks_on_host(functor)) return;
          }
          // Backwards, to expose a functor that leans on the order in which a CPU visits its indices.
          for (Index i = extent.rows * extent.columns - 1; i >= 0; --i) {
            if (!is_skipped(functor)) functor(i / extent.columns, i % extent.columns);
          }
        });
      },
      kernel);
}

int oldest_architecture() { return 60; }

}  // namespace lockstep
