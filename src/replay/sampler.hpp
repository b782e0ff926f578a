#pragma once

#include "core/random.hpp"
#include "distributed/group.hpp"
#include "replay/priority_tree.hpp"
#include "replay/replay_settings.hpp"

namespace lockstep {

// What all ranks' replays hold.
struct ReplayFill {
  double items = 0;
  bool is_warm = false;  // whether learning may go on
  bool is_shortened = false;

  std::string describe_shortening(const ReplaySettings& settings) const;
};

// `filled` is what this rank has ever stored, in the units of the capacity. Every rank calls it.
ReplayFill all_reduce_fill(const Group& world, const ReplaySettings& settings, Range slots, Index items, Index filled,
                           bool is_shortened);

// Draws a rank's part of each batch from its own slots.
class ReplaySampler {
 public:
  struct Draw {
    Index item = 0;
    float importance = 1;
  };

  ReplaySampler(const MemoryScope& memory, const ReplaySettings& settings, Range slots, std::uint64_t seed);

  bool is_prioritized() const { return settings_.priority_exponent > 0; }
  // What the tree holds for a priority. It is never 0, which would drop the item.
  float weight_of(double priority) const { return priority_weight(priority, settings_.priority_exponent); }

  // As all_reduce_fill().
  ReplayFill fill(const Group& world, const PriorityTree& tree, Index filled, bool is_shortened) const {
    return all_reduce_fill(world, settings_, slots_, tree.count(), filled, is_shortened);
  }

  void set_importance_exponent(double exponent) { settings_.importance_exponent = exponent; }
  // One draw from each of equal parts of the tree, and none if it is empty. Every rank calls it.
  std::span<Draw> draw(const Group& world, const PriorityTree& tree);
  // For whatever else the last batch leaves to chance.
  Random& random() { return random_; }
  // Batches drawn by draw() since the run began.
  Index batches() const { return batches_; }

 private:
  ReplaySettings settings_;
  Range slots_;
  std::uint64_t seed_;
  std::span<Draw> draws_;
  std::span<PriorityTree::Search> searches_;
  Random random_;
  Index batches_ = 0;
};

}  // namespace lockstep
