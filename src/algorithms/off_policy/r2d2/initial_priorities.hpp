#pragma once

#include "algorithms/off_policy/r2d2/r2d2_config.hpp"

namespace lockstep {

// The actors' estimate of a new sequence's priority, from the n-step errors of the values that they acted on. A seat is
// a team's place in a slot, and seats are numbered through all slots.
class InitialPriorities {
 public:
  InitialPriorities(const MemoryScope& memory, const R2d2Settings& settings, Index slots, Index agents);

  void start_episode(Index agent);
  // `best` and `taken` are the team's values before the step.
  void add_step(Index agent, double best, double taken, double reward, bool terminated);
  // Of the errors since the last forget().
  double priority(Index agent) const;
  void forget(Index agent);

 private:
  enum Field { kSteps, kLargest, kSum, kCount, kPartialErrors };

  std::span<double> fields(Index agent) const { return fields_.subspan(agent * width_, width_); }

  const R2d2Settings& settings_;
  Index width_;
  std::span<double> fields_;
};

}  // namespace lockstep
