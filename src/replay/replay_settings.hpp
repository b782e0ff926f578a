#pragma once

#include <string>
#include <vector>

#include "config/reader.hpp"
#include "core/state.hpp"
#include "kernels/replay_draw.hpp"

namespace lockstep {

// The config's `replay` section with the batch size. Counts are for the whole job.
struct ReplaySettings {
  Index capacity = 0;
  Index warmup = 0;  // stored before learning starts
  Index batch_size = 0;
  double priority_exponent = 0;  // 0 for uniform draws
  double importance_exponent = 0;
  std::optional<double> final_importance_exponent = {};  // which it reaches linearly
  ReplaySaving saving = ReplaySaving::kAll;
  Index slots = 1;  // of the job
  Index min_per_slot = 1;
  Bytes compressed_bytes = 0;  // for each observation; 0 if they are not compressed

  // `defaults` also gives the slots and the least that each needs.
  static ReplaySettings read(ConfigReader& config, const ReplaySettings& defaults);
  // After that, for a replay of observations that take `packed_bytes` as they are.
  void read_compression(ConfigReader& config, Bytes packed_bytes);

  // `remaining` is the share of the run.
  double importance_exponent_at(double remaining) const {
    const double last = final_importance_exponent.value_or(importance_exponent);
    return last + (importance_exponent - last) * remaining;
  }
  Index per_slot() const { return divide_up(capacity, slots); }
  // The part of a batch that these slots supply. The parts of all slots add up to every batch, and over any `slots`
  // batches in a row a part's mean is exactly mean_draws().
  Index draws(Range own, Index batch) const { return share(own).draws(batch); }
  BatchShare share(Range own) const;
  double mean_draws(Index own_slots) const {
    return static_cast<double>(batch_size * own_slots) / static_cast<double>(slots);
  }
  Index min_draws(Index own_slots) const { return batch_size * own_slots / slots; }
  Index max_draws(Index own_slots) const { return divide_up(batch_size * own_slots, slots); }
  // As AlgorithmConfig::halving_overrides().
  std::vector<std::string> halving_overrides() const;
};

}  // namespace lockstep
