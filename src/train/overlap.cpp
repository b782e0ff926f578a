#include "train/overlap.hpp"

#include <algorithm>

namespace lockstep {

Overlap choose_overlap(const Settings& settings, const RankShard& shard) {
  const EnvSpec& spec = *settings.env_spec;
  const Index slots = share_of(settings.slots, shard.rank, shard.ranks).count;
  const Index threads = settings.resources.threads;
  Overlap overlap{ActingBatches::kWhole, settings.resources, std::nullopt};
  if (slots < 2) return overlap;

  const bool acts_on_gpu = shard.on_gpu && !settings.actors.on_cpu;
  if (settings.actors.overlap.value_or(acts_on_gpu && spec.gains_from_halves(slots, threads))) {
    overlap.batches = ActingBatches::kOverlappingHalves;
    overlap.resources.groups = 2;
  } else if (!acts_on_gpu && spec.has_workers() && settings.algorithm->trajectory().steps > 1) {
    // A CPU's rounding depends on the batch, so it acts in halves on any cores. The workers keep their slots too, since
    // those may share a generator.
    const bool overlaps =
        settings.actors.overlap.value_or(settings.actors.cores > 1 && spec.can_step_half(slots, threads));
    overlap.batches = overlaps ? ActingBatches::kOverlappingHalves : ActingBatches::kHalves;
  }

  if (overlap.batches == ActingBatches::kOverlappingHalves && spec.has_workers() && !settings.device.threads) {
    const Index stepping = std::min(divide_up(threads * overlap.resources.groups, 2), divide_up(slots, 2));
    overlap.acting_threads = std::max<Index>(settings.actors.cores - stepping, 1);
  }
  return overlap;
}

}  // namespace lockstep
