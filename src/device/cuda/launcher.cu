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

template <class Functor>
__global__ void __launch_bounds__(BlockKernel<Functor>::kThreads)
    run_blocks(const Functor functor, const Index blocks) {
  __shared__ typename BlockKernel<Functor>::Shared shared;
  if (is_skipped(functor)) return;
  for (Index block = blockIdx.x; block < blocks; block += gridDim.x) BlockKernel<Functor>::run(functor, block, shared);
}

// Unlike <<<>>> with cudaGetLastError, cudaLaunchKernel cannot return a status that another library left behind.
template <class Functor>
cudaError_t launch(Functor functor, cudaStream_t stream) {
  if constexpr (HasBlockKernel<Functor>) {
    Index blocks = BlockKernel<Functor>::blocks(functor);
    void* arguments[] = {&functor, &blocks};
    const dim3 grid(static_cast<unsigned>(std::min(blocks, kMaxBlocks)));
    if (blocks > 0)
      return cudaLaunchKernel(run_blocks<Functor>, grid, dim3(BlockKernel<Functor>::kThreads), arguments, 0, stream);
  }
  const Extent extent = functor.extent();
  Index count = extent.rows * extent.columns;
  Index columns = extent.columns;
  if (count == 0) return cudaSuccess;
  void* arguments[] = {&functor, &count, &columns};
  const dim3 grid(static_cast<unsigned>(std::min(divide_up(count, kBlockThreads), kMaxBlocks)));
  return cudaLaunchKernel(run_functor<Functor>, grid, dim3(kBlockThreads), arguments, 0, stream);
}

}  // namespace

cudaError_t launch_kernel(const Kernel& kernel, cudaStream_t stream) {
  return std::visit([stream](const auto& functor) { return launch(functor, stream); }, kernel);
}

int oldest_architecture() { return std::min({__CUDA_ARCH_LIST__}) / 10; }

}  // namespace lockstep
