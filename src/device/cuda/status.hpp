#pragma once

#include <cublas_v2.h>
#include <cuda_runtime_api.h>

#include <memory>
#include <type_traits>

#include "core/error.hpp"

namespace lockstep {

// A library call that failed. CudaGpu adds the operands, the card and the versions before anyone else sees it.
class CallError : public Error {
 public:
  using Error::Error;
};

template <class... Args>
[[noreturn]] void fail_call(fmt::format_string<Args...> format, Args&&... args) {
  throw CallError(ExitCode::kFailed, fmt::format(format, std::forward<Args>(args)...));
}

inline std::string describe_status(cudaError_t status) {
  return fmt::format("{} ({})", cudaGetErrorString(status), cudaGetErrorName(status));
}

inline void check(cudaError_t status, const char* call) {
  if (status == cudaSuccess) return;
  static_cast<void>(cudaGetLastError());  // so that a later launch does not report this failure as its own
  throw CallError(status == cudaErrorMemoryAllocation ? ExitCode::kDoesNotFit : ExitCode::kFailed,
                  fmt::format("{} failed: {}", call, describe_status(status)));
}

inline void check(cublasStatus_t status, const char* call) {
  if (status == CUBLAS_STATUS_SUCCESS) return;
  throw CallError(status == CUBLAS_STATUS_ALLOC_FAILED ? ExitCode::kDoesNotFit : ExitCode::kFailed,
                  fmt::format("{} failed: {}", call, cublasGetStatusString(status)));
}

// Owns a handle. A failure to destroy it repeats an earlier one, and a destructor cannot report it.
template <auto kDestroy>
struct Destroy {
  template <class Handle>
  void operator()(Handle handle) const {
    static_cast<void>(kDestroy(handle));
  }
};

template <class Handle, auto kDestroy>
using Owned = std::unique_ptr<std::remove_pointer_t<Handle>, Destroy<kDestroy>>;

}  // namespace lockstep
