#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <span>

#include "core/device_span.hpp"
#include "core/error.hpp"
#include "device/convolution.hpp"
#include "device/gemm.hpp"
#include "device/interprocess_block.hpp"
#include "device/lstm_call.hpp"
#include "kernels/kernel.hpp"

namespace lockstep {

// Holds something of a device's, and gives it back when destroyed. It must not outlive the device.
using DeviceResource = std::shared_ptr<void>;

struct DeviceMemory {
  std::span<std::byte> addresses;  // for a MemoryLayout to suballocate; not to be touched by the host
  DeviceResource resource;
};

// Where networks run. Work is queued in order, and may not have happened until synchronize() returns; until then the
// host side of a copy must be left alone.
class Device {
 public:
  virtual ~Device() = default;

  // Zeroed.
  virtual DeviceMemory allocate(Bytes bytes) = 0;
  virtual void zero(const DeviceMemory& memory) = 0;
  // Makes host memory fit for copies that do not block.
  virtual DeviceResource pin(std::span<std::byte> host) = 0;
  virtual void launch(const Kernel& kernel) = 0;
  virtual void synchronize() = 0;

  // Keeps what `work` queues, without running it, so that launch_graph() can queue it all as one. `work` must not wait.
  virtual DeviceResource capture(const std::function<void()>& /*work*/) { fail("this device cannot capture graphs"); }
  virtual void launch_graph(const DeviceResource& /*graph*/) { fail("this device cannot launch graphs"); }
  virtual bool is_capturing() const { return false; }
  virtual Index graph_nodes(const DeviceResource& /*graph*/) const { return 0; }
  // The cudaStream_t, for code outside Lockstep that queues work of its own.
  virtual void* native_stream() { fail("this device has no stream"); }
  // Memory apart from the arenas, for a simulator in another process. It must not outlive the device.
  virtual std::unique_ptr<InterprocessBlock> share(Bytes /*bytes*/) { fail("this device cannot share memory"); }

  // values[row, column] = f(values[row, column] + bias[column])
  void activate(DeviceSpan<float> values, DeviceSpan<const float> bias, Activation activation) {
    visit_activation(activation, [&]<class Function>(Function) { launch(BiasActivate<Function>{values, bias}); });
  }

  // From the gradient at an activation's output to that at its input.
  void deactivate(DeviceSpan<float> gradient, DeviceSpan<const float> activated, Activation activation) {
    visit_activation(activation, [&]<class Function>(Function) {
      if constexpr (!std::is_same_v<Function, Identity>) launch(ActivateBackward<Function>{gradient, activated});
    });
  }

  // Does the epilogue only if that takes no pass of its own.
  [[nodiscard]] Fused multiply_fused(const Gemm& gemm) {
    if (!gemm.is_within_buffers())
      fail("internal error: a {} x {} x {} product overruns its buffers", gemm.rows, gemm.columns, gemm.depth);
    return multiply_checked(gemm);
  }

  // Does the epilogue in any case.
  Fused multiply(const Gemm& gemm) {
    const Fused fused = multiply_fused(gemm);
    if (fused != Fused::kNothing) return fused;
    const DeviceSpan<float> output = gemm.output.subspan(0, gemm.rows * gemm.columns);
    if (!gemm.bias.empty()) activate(output, gemm.bias, gemm.activation);
    if (!gemm.activated.empty()) deactivate(output, gemm.activated, gemm.activation);
    if (!gemm.left_sums.empty()) launch(SumColumns{gemm.left_sums, gemm.left.floats, gemm.depth});
    return fused;
  }

  void convolve(const Convolution& convolution) {
    if (!convolution.is_within_buffers()) fail("internal error: {} overruns its buffers", convolution.describe());
    if (convolve_checked(convolution) == Fused::kNothing && !convolution.bias.empty())
      activate(convolution.replaced(), convolution.bias, convolution.activation);
  }

  void run_lstm(const LstmCall& call) {
    if (!call.is_within_buffers()) fail("internal error: an LSTM of {} overruns its buffers", call.width);
    run_lstm_checked(call);
  }

  template <class T, class Host>
  void upload(DeviceSpan<T> target, std::span<Host> source) {
    static_assert(std::is_same_v<const T, const Host>);
    if (has_bytes(target.size(), source.size())) upload_bytes(target.template as<std::byte>(), std::as_bytes(source));
  }

  template <class T, class Stored>
  void download(std::span<T> target, DeviceSpan<Stored> source) {
    static_assert(std::is_same_v<const T, const Stored>);
    if (has_bytes(source.size(), target.size())) {
      download_bytes(std::as_writable_bytes(target), source.template as<const std::byte>());
    }
  }

 private:
  static bool has_bytes(Index on_device, std::size_t on_host) {
    if (on_device != static_cast<Index>(on_host)) {
      fail("internal error: a copy between {} elements on the device and {} on the host", on_device, on_host);
    }
    return on_device > 0;
  }

  virtual Fused multiply_checked(const Gemm& gemm) = 0;
  virtual Fused convolve_checked(const Convolution& convolution) = 0;
  virtual void run_lstm_checked(const LstmCall& call) = 0;
  virtual void upload_bytes(DeviceSpan<std::byte> target, std::span<const std::byte> source) = 0;
  virtual void download_bytes(std::span<std::byte> target, DeviceSpan<const std::byte> source) = 0;
};

}  // namespace lockstep
