#include "device/cpu/cpu_device.hpp"

#include <algorithm>
#include <cstring>

#include "core/progress.hpp"
#include "device/cpu/convolutions.hpp"
#include "device/cpu/gemm.hpp"
#include "device/cpu/kernel_loops.hpp"
#include "device/cpu/mlp_gradient.hpp"
#include "device/cpu/rounded_gemm.hpp"
#include "device/cpu/sparse_convolution.hpp"
#include "device/cpu/sparse_rows.hpp"
#include "device/stepwise_lstm.hpp"
#include "memory/host_pages.hpp"

namespace lockstep {
namespace {

class CpuDevice final : public Device {
 public:
  CpuDevice(VectorSet set, Index threads) : set_(set), cores_(threads) { prepare_for_onednn(); }

  DeviceMemory allocate(Bytes bytes) override {
    const auto pages = std::make_shared<HostPages>(bytes);
    return {pages->bytes(), pages};
  }

  void zero(const DeviceMemory& memory) override { std::ranges::fill(memory.addresses, std::byte{0}); }
  DeviceResource pin(std::span<std::byte> /*host*/) override { return {}; }
  void launch(const Kernel& kernel) override {
    progress().step();
    const auto* mlp = std::get_if<InBlocks<MlpPpoGradient>>(&kernel);
    if (mlp != nullptr && !mlp->body.cpu_scratch.empty()) {
      add_mlp_gradient(mlp->body, set_);
    } else {
      run_kernel(kernel, set_, cores_);
    }
  }
  void synchronize() override {}

 private:
  Fused multiply_checked(const Gemm& gemm) override {
    progress().step();
    if (gemm.left.is_rounded()) {
      rounded_gemms_.run(gemm, cores_);
      return Fused::kNothing;
    }
    return run_gemm(gemm, set_, cores_) && gemm.left_sums.empty() ? Fused::kEpilogue : Fused::kNothing;
  }

  Fused convolve_checked(const Convolution& convolution) override {
    if (skips_zeros(set_) && suits_sparse(convolution)) return convolve_sparse(convolution, cores_);
    convolutions_.run(convolution, cores_);
    return Fused::kNothing;
  }

  void run_lstm_checked(const LstmCall& call) override { StepwiseLstm(*this, call).run(); }

  void upload_bytes(DeviceSpan<std::byte> target, std::span<const std::byte> source) override {
    std::memcpy(target.data(), source.data(), source.size());
  }

  void download_bytes(std::span<std::byte> target, DeviceSpan<const std::byte> source) override {
    std::memcpy(target.data(), source.data(), target.size());
  }

  VectorSet set_;
  Cores cores_;
  CpuConvolutions convolutions_;
  RoundedGemms rounded_gemms_;
};

}  // namespace

VectorSet widest_vector_set() {
#ifdef __x86_64__
  if (__builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512vl") && __builtin_cpu_supports("avx512bw") &&
      __builtin_cpu_supports("avx512dq")) {
    return VectorSet::kAvx512;
  }
  if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")) return VectorSet::kAvx2;
#endif
  return VectorSet::kBaseline;
}

std::string_view vector_set_name(VectorSet set) {
  if (set == VectorSet::kAvx512) return "AVX-512";
  return set == VectorSet::kAvx2 ? "AVX2" : "baseline";
}

std::unique_ptr<Device> make_cpu_device(VectorSet set, Index threads) {
  return std::make_unique<CpuDevice>(set, threads);
}

}  // namespace lockstep
