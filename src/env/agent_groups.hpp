#pragma once

#include <string>
#include <vector>

#include "core/spaces.hpp"

namespace lockstep {

// The entries that a group's records may have beside the agent's own.
inline constexpr std::string_view kAgentIdEntry = "agent_id";
inline constexpr std::string_view kActingEntry = "acting";
inline constexpr std::string_view kOthersEntry = "other_agents";  // as other_agents.0.obs, and other_agents.present
inline constexpr std::string_view kGlobalStateEntry = "global_state";

// Also for spaces that have only `players`.
std::vector<AgentSpec> agents_of(const Spaces& joint);
// An entry's or a head's name as its agent knows it.
std::string own_name(const Spaces& joint, const AgentSpec& agent, const std::string& name);
// What the agent would see and do in an environment of its own.
Spaces spaces_of(const Spaces& joint, const AgentSpec& agent);
// By agent, the first who has equal spaces.
std::vector<Index> kinds_of_agents(const Spaces& joint);
// All but `agent`, kind by kind, and within a kind from the next seat on. All agents of one kind thus see the same
// layout.
std::vector<Index> other_agents(const std::vector<Index>& kinds, Index agent);
// The numbers of the entries that are no agent's.
std::vector<Index> global_entries(const Spaces& joint);

struct AddedEntries {
  bool agent_id = false;
  bool for_central_critic = false;  // the global state if there is one, and otherwise what the others see
  // For a network that steps whether its agent acts or not. One that does not act has only its first option.
  bool acting = false;
};

// Agents that share a policy.
struct AgentGroup {
  AgentGroup(const Spaces& joint, std::string group_name, std::vector<Index> agents, const AddedEntries& added);

  std::string name;
  std::vector<Index> members;
  Spaces spaces;
  std::vector<Index> sources;               // of each entry, in the joint spaces; -1 for one of flags
  std::vector<std::string> critic_entries;  // which the policy must not see
};

}  // namespace lockstep
