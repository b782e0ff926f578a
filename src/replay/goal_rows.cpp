#include "replay/goal_rows.hpp"

#include <algorithm>
#include <cmath>

namespace lockstep {

GoalRows::GoalRows(const MemoryScope& memory, const Spaces& spaces, Index max_rows)
    : layout_(spaces),
      achieved_(memory.host<float>("achieved_goals", {max_rows, layout_.width()})),
      desired_(memory.host<float>("desired_goals", {max_rows, layout_.width()})),
      rewards_(memory.host<float>("goal_rewards", {max_rows})),
      endings_(memory.host<std::uint8_t>("goal_endings", {max_rows})) {}

Index GoalRows::add(std::span<const std::byte> achieving, std::span<const std::byte> desiring) {
  layout_.read_achieved(achieving, achieved_.subspan(count_ * layout_.width()));
  layout_.read_desired(desiring, desired_.subspan(count_ * layout_.width()));
  return count_++;
}

float GoalRows::magnitude(Index row) const {
  float maximum = 0;
  for (Index at = row * layout_.width(); at < (row + 1) * layout_.width(); ++at)
    maximum = std::max({maximum, std::abs(achieved_[at]), std::abs(desired_[at])});
  return maximum;
}

std::span<const float> GoalRows::rewards(Environment& environment) const {
  const Index floats = count_ * layout_.width();
  if (count_ > 0) environment.reward_goals(achieved_.first(floats), desired_.first(floats), rewards_.first(count_));
  return rewards_.first(count_);
}

std::span<const std::uint8_t> GoalRows::endings(Environment& environment) const {
  const Index floats = count_ * layout_.width();
  if (count_ > 0) environment.terminate_goals(achieved_.first(floats), desired_.first(floats), endings_.first(count_));
  return endings_.first(count_);
}

}  // namespace lockstep
