#include <algorithm>

#include "device/cuda/launcher.hpp"

namespace lockstep {
namespace {

constexpr int kBlockThreads = 128;
constexpr Index kMaxBlocks = Index{1} << 20;

template <class Functor>
__global__ void __launch_bounds__(kBlockThreads)
    run_functor(const Functor functor, const Index count, const Index columns) {
  if (is_skipped(functor)) return;
  const Index stride = Index{gridDim.x} * kBlockThreads;
  for (Index i = Index{blockIdx.x} * kBlockThreads + threadIdx.x; i < count; i += stride) {
    functor(i / columns, i % columns);
  }
}

}  // namespace

cudaError_t launch_kernel(const Kernel& kernel, cudaStream_t stream) {
  return std::visit(
      [stream](const auto& functor) {
        const Extent extent = functor.extent();
        Index count = extent.rows * extent.columns;
        Index columns = extent.columns;
        if (count == 0) return cudaSuccess;
        auto argument = functor;
        void* arguments[] = {&argument, &count, &columns};
        const dim3 blocks(static_cast<unsigned>(std::min(divide_up(count, kBlockThreads), kMaxBlocks)));
        // Unlike <<<>>> with cudaGetLastError, this cannot return a status that another library left behind.
        return cudaLaunchKernel(run_functor<decltype(argument)>, blocks, dim3(kBlockThreads), arguments, 0, stream);
      },
      kernel);
}

int oldest_architecture() { return std::min({__CUDA_ARCH_LIST__}) / 10; }

}  // namespace lockstep
