#pragma once

#include "device/cuda/status.hpp"
#include "device/device.hpp"

namespace lockstep {

// A cuBLAS handle on one stream, with a workspace of its own so that products repeat exactly and can be captured.
class GpuBlas {
 public:
  GpuBlas(cudaStream_t stream, bool tf32);

  void allow_tf32(bool allowed);
  void multiply(const Gemm& gemm);

 private:
  Owned<void*, cudaFree> workspace_;
  Owned<cublasHandle_t, cublasDestroy> handle_;
};

}  // namespace lockstep
