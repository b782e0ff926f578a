#pragma once

#include "plan/planner.hpp"
#include "rollout/vector_env.hpp"
#include "runtime/settings.hpp"

namespace lockstep {

// What actors.overlap comes to on one rank.
struct Overlap {
  ActingBatches batches = ActingBatches::kWhole;
  EnvResources resources;
};

// `slot_multiply_adds` are those of the largest layer, in acting for one slot.
Overlap choose_overlap(const Settings& settings, const RankShard& shard, Index slot_multiply_adds);

}  // namespace lockstep
