#include <thread>

#include "simulated_gpu/launch.hpp"
#include "simulated_gpu/tests/harness.hpp"

namespace simulated_gpu {
namespace {

using SimulatedGraphs = SimulatedNode;

cudaStream_t capturing_stream(cudaStreamCaptureMode mode = cudaStreamCaptureModeThreadLocal) {
  cudaStream_t stream = new_stream();
  EXPECT_EQ(cudaStreamBeginCapture(stream, mode), cudaSuccess);
  return stream;
}

cudaError_t end_capture(cudaStream_t stream) {
  cudaGraph_t graph = nullptr;
  const cudaError_t status = cudaStreamEndCapture(stream, &graph);
  EXPECT_EQ(graph != nullptr, status == cudaSuccess);
  return status;
}

TEST_F(SimulatedGraphs, CapturedWorkRunsAtEachLaunchAndReadsPinnedMemoryThen) {
  const pid_t process = start([] {
    float* device = device_floats(1);
    float host = 1;
    float sum = 0;
    ASSERT_EQ(cudaHostRegister(&host, sizeof host, 0), cudaSuccess);
    cudaStream_t stream = capturing_stream();
    ASSERT_EQ(cudaMemcpyAsync(device, &host, sizeof host, cudaMemcpyHostToDevice, stream), cudaSuccess);
    launch(stream, [&] { sum += *device; });
    cudaGraph_t graph = nullptr;
    cudaGraphExec_t executable = nullptr;
    ASSERT_EQ(cudaStreamEndCapture(stream, &graph), cudaSuccess);
    ASSERT_EQ(cudaGraphInstantiateWithFlags(&executable, graph, 0), cudaSuccess);
    ASSERT_EQ(cudaGraphDestroy(graph), cudaSuccess);
    for (const float value : {10.F, 20.F}) {
      host = value;
      ASSERT_EQ(cudaGraphLaunch(executable, stream), cudaSuccess);
      ASSERT_EQ(cudaStreamSynchronize(stream), cudaSuccess);
    }
    EXPECT_EQ(sum, 30);
  });
  expect_success(process);
  EXPECT_NE(report_of(process).find(
                R"("graph_launches": 2, "stream_waits": 2, "event_waits": 0, "copies": 1, "bytes_to_device": 8)"),
            std::string::npos);
  EXPECT_NE(report_of(process).find(R"("operations": 4})"), std::string::npos);
}

TEST_F(SimulatedGraphs, WaitingAndAllocatingSpoilACapture) {
  run([] {
    cudaEvent_t event = nullptr;
    ASSERT_EQ(cudaEventCreateWithFlags(&event, cudaEventDisableTiming), cudaSuccess);
    void* memory = device_floats(1);
    const std::vector<std::function<cudaError_t(cudaStream_t)>> forbidden = {
        cudaStreamQuery, cudaStreamSynchronize, [&](cudaStream_t) { return cudaEventQuery(event); },
        [&](cudaStream_t) { return cudaFree(memory); }, [&](cudaStream_t) { return cudaMalloc(&memory, 4); }};
    for (const auto& call : forbidden) {
      cudaStream_t stream = capturing_stream();
      EXPECT_EQ(call(stream), cudaErrorStreamCaptureUnsupported);
      EXPECT_EQ(launch(stream, [] {}), cudaErrorStreamCaptureInvalidated);
      EXPECT_EQ(end_capture(stream), cudaErrorStreamCaptureInvalidated);
      EXPECT_EQ(cudaStreamQuery(stream), cudaSuccess);
    }
  });
}

TEST_F(SimulatedGraphs, OnlyAGlobalCaptureBindsOtherThreads) {
  run([] {
    for (const cudaStreamCaptureMode mode : {cudaStreamCaptureModeThreadLocal, cudaStreamCaptureModeGlobal}) {
      cudaStream_t stream = capturing_stream(mode);
      void* memory = nullptr;
      std::thread([&] { cudaMalloc(&memory, 4); }).join();
      EXPECT_EQ(end_capture(stream) == cudaSuccess, mode == cudaStreamCaptureModeThreadLocal);
    }
    cudaStream_t stream = capturing_stream();
    std::thread([&] { EXPECT_EQ(end_capture(stream), cudaErrorStreamCaptureWrongThread); }).join();
  });
}

TEST_F(SimulatedGraphs, CapturesOutOfTurnAreRefused) {
  run([] {
    EXPECT_EQ(cudaStreamBeginCapture(nullptr, cudaStreamCaptureModeGlobal), cudaErrorStreamCaptureUnsupported);
    EXPECT_EQ(cudaStreamBeginCapture(capturing_stream(), cudaStreamCaptureModeGlobal), cudaErrorIllegalState);
    EXPECT_EQ(end_capture(new_stream()), cudaErrorIllegalState);
  });
}

TEST_F(SimulatedGraphs, PageableMemoryIsAViolation) {
  run_to_violation("a copy from pageable memory", [] {
    float* device = device_floats(1);
    const float host = 1;
    cudaMemcpyAsync(device, &host, sizeof host, cudaMemcpyHostToDevice, capturing_stream());
  });
}

}  // namespace
}  // namespace simulated_gpu
