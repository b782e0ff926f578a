#include "env/environment.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "env/goal_layout.hpp"

namespace lockstep {

StepBuffers StepBuffers::declare(const MemoryScope& memory, const Spaces& spaces, Index slots) {
  const Index agents = spaces.is_multi_agent() ? spaces.agent_count() : 0;
  return {.actions = memory.pinned<float>("actions", {slots, spaces.players, spaces.action_width()}),
          .greedy_actions = memory.host<float>("greedy_actions", {slots, spaces.players, spaces.action_width()}),
          .observations = memory.pinned<std::byte>("observations", {slots, spaces.players, spaces.record_bytes()}),
          .final_observations =
              memory.pinned<std::byte>("final_observations", {slots, spaces.players, spaces.record_bytes()}),
          .rewards = memory.host<float>("rewards", {slots, spaces.agent_count()}),
          .terminated = memory.host<std::uint8_t>("terminated", {slots}),
          .truncated = memory.host<std::uint8_t>("truncated", {slots}),
          .game_goes_on = memory.host<std::uint8_t>("game_goes_on", {slots}),
          .succeeded = memory.host<std::uint8_t>("succeeded", {slots}),
          .agent_statuses = memory.host<AgentStatus>("agent_statuses", {slots, agents}),
          .agent_endings = memory.host<Ending>("agent_endings", {slots, agents})};
}

std::vector<std::string> EnvSpec::notes() const {
  std::vector<std::string> lines;
  if (std::ranges::any_of(spaces().actions, &ActionSpec::masked))
    lines.emplace_back("The action mask is the environment's own.");
  if (has_goals()) {
    lines.push_back(fmt::format("Goals: {}. Relabelled steps get the environment's rewards, and {}.",
                                GoalLayout(spaces()).describe(),
                                has_goal_endings() ? "its endings too" : "keep their endings"));
  }
  return lines;
}

}  // namespace lockstep
