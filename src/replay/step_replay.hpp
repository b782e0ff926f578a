#pragma once

#include <algorithm>

#include "kernels/step_ring.hpp"
#include "replay/compressed_rows.hpp"
#include "replay/priority_tree.hpp"
#include "replay/record_packer.hpp"

namespace lockstep {

// A StepRing for each slot, on the host. A row holds an observation of every player, and what they then did and earned.
class StepReplay {
 public:
  using Window = StepWindow;

  static Index min_rows(const EnvSpec& env_spec, const WindowShape& shape);
  // Of its observations, uncompressed; 1 for an environment that is not known.
  static Bytes row_bytes(const EnvSpec* env_spec) {
    return env_spec != nullptr ? env_spec->spaces().players * RecordPacker(*env_spec).packed_bytes() : 1;
  }

  // With `compressed_bytes`, the observations have so many for each row, and rows that need more push out older ones
  // early.
  StepReplay(const MemoryScope& memory, const EnvSpec& env_spec, Index slots, Index rows, const WindowShape& shape,
             Bytes compressed_bytes = 0);

  PriorityTree& tree() { return tree_; }
  const PriorityTree& tree() const { return tree_; }
  Index slots() const { return std::ssize(ring_.written); }
  Index rows_written() const;

  bool is_in_episode(Index slot) const { return ring_.is_in_episode(slot); }
  Index newest(Index slot) const { return ring_.newest(slot); }
  Index oldest(Index slot) const { return compressed_ ? compressed_->oldest(slot) : ring_.oldest(slot); }
  // Whether that has happened to a row that it would otherwise still hold.
  bool is_shortened() const;
  Index first_incomplete(Index slot) const { return ring_.first_incomplete(slot); }
  Index step_of(Index slot, Index row) const { return ring_.step_of(slot, row); }

  // `weights`, one for each agent, go to the windows that a call completes. An episode under way is taken as truncated.
  void begin(Index slot, std::span<const std::byte> records, std::span<const float> weights);
  // `next` is the true last observation if the step ended the episode. Returns whether it completed a window.
  bool add(Index slot, std::span<const float> actions, std::span<const float> rewards, std::span<const std::byte> next,
           Ending ending, std::span<const float> weights);

  Index item(Index slot, Index row, Index agent = 0) const { return at(slot, row) * ring_.shape.agents + agent; }
  // Of an item that has a weight.
  Window window(Index item) const;
  // Starts to bring its first row into the cache.
  void prefetch(Index item) const;
  void read(Index slot, Index row, Index player, std::span<std::byte> record) const;
  std::span<const float> action(Index slot, Index row, Index player) const {
    return actions_.subspan((at(slot, row) * players_ + player) * action_width_, action_width_);
  }
  float reward(Index slot, Index row, Index player) const { return rewards_[at(slot, row) * players_ + player]; }

 private:
  template <class T>
  using HostSpan = std::span<T>;

  Index at(Index slot, Index row) const { return ring_.at(slot, row); }
  // Valid until the next call of either.
  std::span<const std::byte> packed(Index slot, Index row, Index player) const;
  void pack(Index slot, Index age, std::span<const std::byte> records);
  void mark(Index slot, Index row, bool drawable, std::span<const float> weights);

  RecordPacker packer_;
  Index players_;
  Index action_width_;
  Bytes record_bytes_;
  StepRing<HostSpan> ring_;
  std::span<std::uint8_t> observations_;
  std::optional<CompressedRows> compressed_;  // in their place
  std::span<float> actions_;
  std::span<float> rewards_;
  PriorityTree tree_;
};

}  // namespace lockstep
