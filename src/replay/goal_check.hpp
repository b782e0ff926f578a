#pragma once

#include <string>

#include "replay/goal_rows.hpp"
#include "replay/transitions.hpp"

namespace lockstep {

// Compares what the environment says of goals with what its first steps really gave. If the two differ for a step's own
// goal, they would for a relabelled one too.
class GoalCheck {
 public:
  GoalCheck(const MemoryScope& memory, const EnvSpec& env_spec, Index max_rows, bool endings);

  // Takes one-step transitions that have not been relabelled. Throws if too many differ, or if the environment knows
  // that they will. Reading a config does not, since it may be read only to evaluate.
  void compare(const Transitions& batch, Environment& environment);

 private:
  void compare_rewards(const Transitions& batch, Environment& environment);
  void compare_endings(const Transitions& batch, Environment& environment);
  bool is_too_many(Index differences) const;

  std::string known_fault_;
  bool endings_;
  GoalRows goals_;
  Index steps_ = 0;
  Index other_rewards_ = 0;
  Index other_endings_ = 0;
};

}  // namespace lockstep
