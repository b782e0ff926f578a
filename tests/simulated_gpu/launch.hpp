// What a test build calls in place of cudaLaunchKernel.
#pragma once

#include <cuda_runtime_api.h>

#include <cstddef>
#include <functional>
#include <string>

#pragma GCC visibility push(default)
namespace simulated_gpu {

// Queues `body`, which runs later, in stream order, with device memory accessible to its thread.
cudaError_t launch(cudaStream_t stream, std::function<void()> body);

// Whether the bytes lie inside one live device allocation. An empty range always does.
bool is_device_range(const void* start, std::size_t bytes);

// Prints "simulated GPU: <what>" and aborts: for mistakes that real hardware would not report.
[[noreturn]] void violation(const std::string& what);

}  // namespace simulated_gpu
#pragma GCC visibility pop
