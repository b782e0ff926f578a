#include "train/overlap.hpp"

#include "device/cpu/cores.hpp"

namespace lockstep {

Overlap choose_overlap(const Settings& settings, const RankShard& shard, Index slot_multiply_adds) {
  const EnvSpec& spec = *settings.env_spec;
  const Index slots = share_of(settings.slots, shard.rank, shard.ranks).count;
  const Index threads = settings.resources.threads;
  Overlap overlap{ActingBatches::kWhole, settings.resources};
  if (slots < 2) return overlap;

  const bool acts_on_gpu = shard.on_gpu && !settings.actors.on_cpu;
  if (settings.actors.overlap.value_or(acts_on_gpu && spec.gains_from_halves(slots, threads))) {
    overlap.batches = ActingBatches::kOverlappingHalves;
    overlap.resources.groups = 2;
    return overlap;
  }

  // Layers that threads can share fill the cores already, and after a rollout's only step learning waits for both
  // halves.
  const bool fills_cores = slots * slot_multiply_adds >= 2 * Cores::kMinMultiplies;
  if (acts_on_gpu || !spec.has_workers() || fills_cores || settings.algorithm->trajectory().steps == 1) return overlap;
  // A CPU's rounding depends on the batch, so it acts in halves on any cores. The workers keep their slots too, since
  // those may share a generator.
  const bool overlaps =
      settings.actors.overlap.value_or(settings.actors.cores > 1 && spec.can_step_half(slots, threads));
  overlap.batches = overlaps ? ActingBatches::kOverlappingHalves : ActingBatches::kHalves;
  return overlap;
}

}  // namespace lockstep
