#pragma once

#include "env/environment.hpp"
#include "env/goal_layout.hpp"

namespace lockstep {

// Pairs of an achieved and a desired goal, gathered so that the environment is asked about them in one call.
class GoalRows {
 public:
  GoalRows(const MemoryScope& memory, const Spaces& spaces, Index max_rows);

  const GoalLayout& layout() const { return layout_; }

  void clear() { count_ = 0; }
  // Takes each goal from an observation record, and returns the pair's row.
  Index add(std::span<const std::byte> achieving, std::span<const std::byte> desiring);
  // The greatest magnitude among a row's numbers.
  float magnitude(Index row) const;

  // Of each row. They last until the next such call.
  std::span<const float> rewards(Environment& environment) const;
  std::span<const std::uint8_t> endings(Environment& environment) const;

 private:
  GoalLayout layout_;
  std::span<float> achieved_;
  std::span<float> desired_;
  std::span<float> rewards_;
  std::span<std::uint8_t> endings_;
  Index count_ = 0;
};

}  // namespace lockstep
