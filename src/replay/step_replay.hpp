#pragma once

#include <algorithm>

#include "kernels/rollout.hpp"
#include "replay/priority_tree.hpp"
#include "replay/record_packer.hpp"

namespace lockstep {

// Which runs of steps can be drawn. A transition is a window that starts at every step and reaches n steps on.
struct WindowShape {
  Index stride = 1;  // they start at these multiples of an episode's steps
  Index before = 0;  // steps that lead up to one, where the episode has them
  Index after = 1;   // steps in one, unless the episode ends sooner
  Index agents = 1;  // items for each: one for every player, or one for all
};

// A ring of rows for each slot. A row holds an observation of every player, and what they then did and earned. An
// episode's last observation has a row of its own, and the older frames of its first come in rows before it. Rows are
// numbered from the first that a slot ever wrote.
class StepReplay {
 public:
  struct Window {
    Index slot = 0;
    Index agent = 0;
    Index first = 0;  // row
    Index steps = 0;
    bool terminated = false;  // by its last step
    Range episode;            // those of its rows that are still here, the last observation's too
  };

  static Index min_rows(const EnvSpec& env_spec, const WindowShape& shape);

  StepReplay(const MemoryScope& memory, const EnvSpec& env_spec, Index slots, Index rows, const WindowShape& shape);

  PriorityTree& tree() { return tree_; }
  const PriorityTree& tree() const { return tree_; }
  Index slots() const { return std::ssize(written_); }
  Index rows_written() const;

  bool is_in_episode(Index slot) const { return written_[slot] > 0 && steps_left_[at(slot, newest(slot))] == kOpen; }
  Index newest(Index slot) const { return written_[slot] - 1; }
  Index oldest(Index slot) const { return std::max<Index>(written_[slot] - rows_, 0); }
  // Every window that starts before this row is complete, and no other is.
  Index first_incomplete(Index slot) const;
  // How far into its episode a row is.
  Index step_of(Index slot, Index row) const { return steps_[at(slot, row)]; }

  // `weights`, one for each agent, go to the windows that a call completes. An episode under way is taken as truncated.
  void begin(Index slot, std::span<const std::byte> records, std::span<const float> weights);
  // `next` is the true last observation if the step ended the episode. Returns whether it completed a window.
  bool add(Index slot, std::span<const float> actions, std::span<const float> rewards, std::span<const std::byte> next,
           Ending ending, std::span<const float> weights);

  Index item(Index slot, Index row, Index agent = 0) const { return at(slot, row) * shape_.agents + agent; }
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
  static constexpr std::int32_t kOpen = -1;

  Index at(Index slot, Index row) const { return slot * rows_ + row % rows_; }
  std::span<std::byte> packed(Index slot, Index row, Index player) const;
  void append(Index slot, std::span<const std::byte> records, Index age, Index step);
  bool complete(Index slot, Index row, std::span<const float> weights);
  void finish(Index slot, Ending ending, std::span<const float> weights);

  RecordPacker packer_;
  WindowShape shape_;
  Index rows_;
  Index players_;
  Index action_width_;
  Bytes record_bytes_;
  std::span<Index> written_;
  std::span<std::uint8_t> observations_;
  std::span<float> actions_;
  std::span<float> rewards_;
  std::span<std::int32_t> steps_;
  std::span<std::int32_t> steps_left_;  // to the episode's last row, or kOpen
  std::span<std::uint8_t> terminal_;
  PriorityTree tree_;
};

}  // namespace lockstep
