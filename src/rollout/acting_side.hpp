#pragma once

#include <array>

#include "device/captured_graph.hpp"
#include "nn/policy.hpp"
#include "rollout/vector_env.hpp"

namespace lockstep {

// What an algorithm acts with. Under actors.device: cpu on a GPU, that is apart from what it learns with: a copy of the
// policy, and memory on the host.
struct ActingSide {
  MemoryScope memory;
  Policy& policy;
  VectorEnv& envs;
  bool is_apart = false;
  bool on_gpu = false;

  // cuDNN's LSTMs are left out of CUDA graphs.
  bool can_capture() const {
    return on_gpu && policy.description().graph.state_width() == 0 &&
           envs.group(0).count * envs.spaces().players <= CapturedGraph::kMaxChunks * policy.network().max_rows();
  }
};

using GroupGraphs = std::array<CapturedGraph, VectorEnv::kMaxGroups>;

}  // namespace lockstep
