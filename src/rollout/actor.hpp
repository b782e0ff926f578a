#pragma once

#include <algorithm>

#include "device/captured_graph.hpp"
#include "rollout/trajectory.hpp"
#include "rollout/vector_env.hpp"

namespace lockstep {

// A policy, the environments that it acts in, and where it runs.
struct Actor {
  MemoryScope memory;
  Policy& policy;
  VectorEnv& envs;
  // Under actors.device: cpu on a GPU, the policy is a copy of the learner's and its memory is on the host.
  bool is_host_copy = false;
  bool may_use_graphs = false;

  bool computes_values(const TrajectorySpec& spec) const {
    const PolicyDescription& description = policy.description();
    const auto shares_inputs = [&](const LayerSpec& layer) {
      return layer.inputs == description.graph[description.value_layer].inputs;
    };
    // Without a value layer, the values are its best Q values.
    const bool cost_little =
        description.value_layer < 0 || std::ranges::count_if(description.graph.layers(), shares_inputs) > 1;
    return spec.keeps_steps && spec.needs_values &&
           (description.graph.state_width() > 0 || (!is_host_copy && cost_little));
  }

  // cuDNN's LSTMs are left out of CUDA graphs.
  bool can_capture(Index rows_per_slot) const {
    const bool uses_cudnn_lstms =
        policy.description().graph.state_width() > 0 && policy.network().limits().paths.cudnn_lstms == true;
    const Index rows = envs.group(0).count * rows_per_slot;
    return may_use_graphs && !uses_cudnn_lstms &&
           (envs.is_on_device() || rows <= CapturedGraph::kMaxChunks * policy.network().max_rows());
  }
};

// No seed of a config has the top bit, so evaluation does not repeat the draws of training.
inline std::uint64_t acting_seed(const EpisodeKeys& keys) {
  return keys.purpose == Purpose::kEvaluationEpisodes ? keys.seed | std::uint64_t{1} << 63 : keys.seed;
}

// Bytes that are ordinary numbers in every type, for the trial of a graph.
inline void make_up_records(std::span<std::byte> records) {
  for (std::size_t i = 0; i < records.size(); ++i) records[i] = static_cast<std::byte>(0x3B + i % 5);
}

}  // namespace lockstep
