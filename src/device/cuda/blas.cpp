#include "device/cuda/blas.hpp"

#include <limits>

#include "device/gpu.hpp"

namespace lockstep {
namespace {

int blas_extent(Index extent) {
  if (extent > std::numeric_limits<int>::max()) fail_call("a matrix side of {} is more than cublasSgemm takes", extent);
  return static_cast<int>(extent);
}

}  // namespace

GpuBlas::GpuBlas(cudaStream_t stream, bool tf32) {
  void* workspace = nullptr;
  check(cudaMalloc(&workspace, Gpu::kGemmWorkspace), "cudaMalloc");
  workspace_.reset(workspace);
  cublasHandle_t handle = nullptr;
  check(cublasCreate(&handle), "cublasCreate");
  handle_.reset(handle);
  check(cublasSetStream(handle, stream), "cublasSetStream");
  // Second, because cublasSetStream discards the workspace.
  check(cublasSetWorkspace(handle, workspace, Gpu::kGemmWorkspace), "cublasSetWorkspace");
  allow_tf32(tf32);
}

void GpuBlas::allow_tf32(bool allowed) {
  check(cublasSetMathMode(handle_.get(), allowed ? CUBLAS_TF32_TENSOR_OP_MATH : CUBLAS_DEFAULT_MATH),
        "cublasSetMathMode");
}

void GpuBlas::multiply(const Gemm& gemm) {
  const int rows = blas_extent(gemm.rows);
  const int columns = blas_extent(gemm.columns);
  const int depth = blas_extent(gemm.depth);
  const float one = 1;
  const float kept = gemm.accumulate ? 1 : 0;
  // cuBLAS is column-major, so it is given the transposed equation: output' = right' x left'.
  check(cublasSgemm(handle_.get(), gemm.right_transposed ? CUBLAS_OP_T : CUBLAS_OP_N,
                    gemm.left_transposed ? CUBLAS_OP_T : CUBLAS_OP_N, columns, rows, depth, &one, gemm.right.data(),
                    gemm.right_transposed ? depth : columns, gemm.left.data(), gemm.left_transposed ? rows : depth,
                    &kept, gemm.output.data(), columns),
        "cublasSgemm");
}

}  // namespace lockstep
