#pragma once

#include "device/cpu/cpu_device.hpp"
#include "memory/memory_layout.hpp"

namespace lockstep {

// Stands in for a CPU with bf16: it widens the rounded operands, which is exact, and multiplies them in fp32.
class WideningCpu final : public Device {
 public:
  DeviceMemory allocate(Bytes bytes) override { return cpu_->allocate(bytes); }
  void zero(const DeviceMemory& memory) override { cpu_->zero(memory); }
  DeviceResource pin(std::span<std::byte> /*host*/) override { return {}; }
  void launch(const Kernel& kernel) override { cpu_->launch(kernel); }
  void synchronize() override {}

 private:
  DeviceSpan<float> widened(DeviceSpan<const Bf16> rounded) {
    const DeviceSpan<float> floats = MemoryScope(layout_).device<float>("widened", {rounded.size()});
    for (Index i = 0; i < rounded.size(); ++i) floats[i] = rounded[i].widened();
    return floats;
  }

  Fused multiply_checked(const Gemm& gemm) override {
    Gemm plain = gemm;
    if (gemm.left.is_rounded()) {
      plain.left = {widened(gemm.left.rounded), gemm.left.stride};
      plain.right = {widened(gemm.right.rounded), gemm.right.stride};
    }
    return cpu_->multiply_fused(plain);
  }

  Fused convolve_checked(const Convolution& convolution) override {
    using Pass = Convolution::Pass;
    Convolution plain = convolution;
    if (convolution.is_rounded()) {
      plain.rounded = {};
      if (plain.pass != Pass::kInputGradient) plain.input = widened(convolution.rounded.input);
      if (plain.pass != Pass::kFilterGradient) plain.filters = widened(convolution.rounded.filters);
      if (plain.pass != Pass::kForward) plain.output = widened(convolution.rounded.output);
    }
    cpu_->convolve(plain);
    return Fused::kEpilogue;
  }

  void run_lstm_checked(const LstmCall& call) override { cpu_->run_lstm(call); }
  void upload_bytes(DeviceSpan<std::byte> target, std::span<const std::byte> source) override {
    cpu_->upload(target, source);
  }
  void download_bytes(std::span<std::byte> target, DeviceSpan<const std::byte> source) override {
    cpu_->download(target, source);
  }

  std::unique_ptr<Device> cpu_ = make_cpu_device();
  DeviceMemory copies_ = cpu_->allocate(64 * kMiB);
  MemoryLayout layout_ = MemoryLayout({std::span<std::byte>(), std::span<std::byte>(), copies_.addresses});
};

// oneDNN works in bf16 on any processor with AVX-512, by emulation where it must.
inline std::unique_ptr<Device> make_cpu_for_bf16(Index threads = 1) {
  if (widest_vector_set() != VectorSet::kAvx512) return std::make_unique<WideningCpu>();
  return make_cpu_device(VectorSet::kAvx512, threads);
}

}  // namespace lockstep
