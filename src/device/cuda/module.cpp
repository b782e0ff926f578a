#include <cudnn.h>

#include "device/cuda/cuda_gpu.hpp"
#include "device/cuda/launcher.hpp"
#include "gpu_module_stamp.hpp"

namespace lockstep {
namespace {

int blas_version(libraryPropertyType part) {
  int value = 0;
  check(cublasGetProperty(part, &value), "cublasGetProperty");
  return value;
}

class CudaModule final : public GpuModule {
 public:
  GpuLibraries libraries() const override {
    const std::size_t cudnn = cudnnGetVersion();
    return {
        CUDART_VERSION, oldest_architecture(),
        fmt::format("CUDA {}.{}, cuBLAS {}.{}.{}, cuDNN {}.{}.{}, NCCL {}", CUDART_VERSION / 1000,
                    CUDART_VERSION / 10 % 100, blas_version(MAJOR_VERSION), blas_version(MINOR_VERSION),
                    blas_version(PATCH_LEVEL), cudnn / 10000, cudnn / 100 % 100, cudnn % 100, Collective::version())};
  }

  std::unique_ptr<Gpu> open(const GpuOptions& options) const override {
    return std::make_unique<CudaGpu>(options, fmt::format("{} with {}", options.card, libraries().versions));
  }
};

}  // namespace
}  // namespace lockstep

extern "C" __attribute__((visibility("default"))) const lockstep::GpuModule* lockstep_gpu_module(std::size_t stamp) {
  static const lockstep::CudaModule instance;
  return stamp == lockstep::kGpuModuleStamp ? &instance : nullptr;
}
