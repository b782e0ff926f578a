#pragma once

#include "algorithms/off_policy/r2d2/r2d2_config.hpp"

namespace lockstep {

// Estimates a new sequence's priority from the n-step TD errors of the Q values that were acted on. An agent is a
// player, or a team whose values are added up, and agents are numbered through all slots.
class InitialPriorities {
 public:
  InitialPriorities(const MemoryScope& memory, const R2d2Settings& settings, Index slots, Index agents);

  void start_episode(Index agent);
  void start_sequence(Index agent);
  // The Q values are those before the step.
  void add_step(Index agent, double max_q, double taken_q, double reward, bool terminated);
  // Of the sequence under way.
  double priority(Index agent) const;

 private:
  // The columns of an agent's row. From kPartialErrors on are the errors that await their last rewards, newest first.
  enum Column { kPending, kMaxError, kErrorSum, kErrorCount, kPartialErrors };

  std::span<double> row(Index agent) const { return rows_.subspan(agent * width_, width_); }

  const R2d2Settings& settings_;
  Index width_;
  std::span<double> rows_;
};

}  // namespace lockstep
