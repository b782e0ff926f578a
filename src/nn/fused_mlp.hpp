#pragma once

#include "device/staged.hpp"
#include "nn/network.hpp"
#include "nn/policy_description.hpp"

namespace lockstep {

// Describes a policy's network to the fused kernels.
class FusedMlp {
 public:
  static constexpr Index kMaxWidth = 128;

  // Whether it has only dense layers of up to kMaxWidth, whose activations for a few rows fit in shared memory.
  static bool suits(const PolicyDescription& description);
  // Whether a CPU has a fused gradient for it too: two separate chains of tanh or ReLU layers, 32, 64, 96 or 128 wide.
  static bool suits_cpu(const PolicyDescription& description);

  FusedMlp(const MemoryScope& memory, const PolicyDescription& description, const Network& network);

  void sync_to_device(Device& device) const;
  Mlp for_rows(Index rows) const;
  Index cpu_scratch_floats() const;

 private:
  std::vector<MlpLayer> layers_;
  Staged<MlpLayer> staged_layers_;
  Mlp mlp_;  // with the largest tile
};

}  // namespace lockstep
