#include "rollout/agent_returns.hpp"

#include <algorithm>
#include <cmath>

namespace lockstep {

AgentReturns::AgentReturns(const MemoryScope& memory, const StepBuffers& buffers, Index slots, Index agents)
    : buffers_(buffers),
      agents_(agents),
      returns_(memory.saved_host<double>("agent_returns", StateScope::kSharded, {slots, agents})),
      has_left_(memory.saved_host<std::uint8_t>("agent_has_left", StateScope::kSharded, {slots, agents})),
      last_returns_(memory.host<double>("last_agent_returns", {slots, agents})) {}

void AgentReturns::forget_episode(Index slot) const {
  std::ranges::fill(returns_.subspan(slot * agents_, agents_), 0);
  std::ranges::fill(has_left_.subspan(slot * agents_, agents_), 0);
}

std::optional<double> AgentReturns::add_step(Index slot, bool has_ended) const {
  double sum = 0;
  double count = 0;
  for (Index row = slot * agents_; row < (slot + 1) * agents_; ++row) {
    returns_[row] += buffers_.rewards[row];
    if (buffers_.agent_endings[row] != Ending::kNone) has_left_[row] = 1;
    last_returns_[row] = has_left_[row] != 0 ? returns_[row] : NAN;
    sum += has_left_[row] != 0 ? returns_[row] : 0;
    count += has_left_[row];
  }
  if (!has_ended) return std::nullopt;
  forget_episode(slot);
  return sum / std::max(count, 1.0);
}

std::optional<double> AgentReturns::of(Index slot, Index agent, bool has_ended) const {
  const Index row = slot * agents_ + agent;
  if (has_ended) return std::isnan(last_returns_[row]) ? std::nullopt : std::optional(last_returns_[row]);
  const bool takes_part = has_left_[row] != 0 || buffers_.agent_statuses[row] != AgentStatus::kAbsent;
  return takes_part ? std::optional(returns_[row]) : std::nullopt;
}

}  // namespace lockstep
