#pragma once

#include <optional>

#include "plan/planner.hpp"
#include "rollout/vector_env.hpp"
#include "runtime/settings.hpp"

namespace lockstep {

// What actors.overlap comes to on one rank.
struct Overlap {
  ActingBatches batches = ActingBatches::kWhole;
  EnvResources resources;
  std::optional<Index> acting_threads;  // of a CPU: the cores that the other half's workers leave
};

Overlap choose_overlap(const Settings& settings, const RankShard& shard);

}  // namespace lockstep
