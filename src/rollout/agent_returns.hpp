#pragma once

#include <optional>

#include "env/environment.hpp"

namespace lockstep {

// Each agent's own return, in slots whose agents do not share their rewards.
class AgentReturns {
 public:
  AgentReturns(const MemoryScope& memory, const StepBuffers& buffers, Index slots, Index agents);

  void forget_episode(Index slot) const;
  // After a step. If it ended the episode, returns the mean over those who took part.
  std::optional<double> add_step(Index slot, bool has_ended) const;
  // In the episode under way, or in the one that the last step ended. Empty if the agent has taken no part.
  std::optional<double> of(Index slot, Index agent, bool has_ended) const;

 private:
  StepBuffers buffers_;
  Index agents_;
  std::span<double> returns_;
  std::span<std::uint8_t> has_left_;
  std::span<double> last_returns_;  // NaN for one who took no part
};

}  // namespace lockstep
