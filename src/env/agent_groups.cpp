#include "env/agent_groups.hpp"

#include <algorithm>
#include <numeric>

#include "core/error.hpp"
#include "core/text.hpp"

namespace lockstep {

std::vector<AgentSpec> agents_of(const Spaces& joint) {
  std::vector<AgentSpec> agents = joint.agents;
  for (Index player = 0; player < joint.players && joint.agents.empty(); ++player) {
    agents.push_back({fmt::format("player_{}", player),
                      {0, std::ssize(joint.observations)},
                      {0, std::ssize(joint.actions)},
                      player});
  }
  return agents;
}

std::string own_name(const Spaces& joint, const AgentSpec& agent, const std::string& name) {
  return joint.agents.empty() ? name : name.substr(agent.name.size() + 1);
}

Spaces spaces_of(const Spaces& joint, const AgentSpec& agent) {
  Spaces own;
  for (const ObservationEntry& entry : std::span(joint.observations).subspan(agent.entries.first, agent.entries.count))
    own.observations.emplace_back(entry).name = own_name(joint, agent, entry.name);
  for (const ActionSpec& head : std::span(joint.actions).subspan(agent.heads.first, agent.heads.count))
    own.actions.emplace_back(head).name = own_name(joint, agent, head.name);
  return own;
}

std::vector<Index> kinds_of_agents(const Spaces& joint) {
  std::vector<Spaces> all;
  std::vector<Index> kinds;
  for (const AgentSpec& agent : agents_of(joint)) {
    all.push_back(spaces_of(joint, agent));
    kinds.push_back(std::ranges::find(all, all.back()) - all.begin());
  }
  return kinds;
}

std::vector<Index> other_agents(const std::vector<Index>& kinds, Index agent) {
  std::vector<Index> others;
  for (Index later = 1; later < std::ssize(kinds); ++later) others.push_back((agent + later) % std::ssize(kinds));
  std::ranges::stable_sort(others, {}, [&](Index other) { return kinds[other]; });
  return others;
}

std::vector<Index> global_entries(const Spaces& joint) {
  if (joint.agents.empty()) return {};
  const Index first = joint.agents.back().entries.end();
  std::vector<Index> entries(joint.observations.size() - first);
  std::iota(entries.begin(), entries.end(), first);
  return entries;
}

AgentGroup::AgentGroup(const Spaces& joint, std::string group_name, std::vector<Index> agents,
                       const AddedEntries& added)
    : name(std::move(group_name)), members(std::move(agents)) {
  const std::vector<AgentSpec> all = agents_of(joint);
  const AgentSpec& first = all[members.front()];
  spaces = spaces_of(joint, first);
  sources.resize(first.entries.count);
  std::iota(sources.begin(), sources.end(), first.entries.first);

  const auto add = [&](ObservationEntry entry, std::string_view entry_name, Index source, bool is_for_critic) {
    if (spaces.find_entry(entry_name) >= 0) {
      bad_input("{} observes an entry named {}, which Lockstep adds itself; rename it", printable(first.name),
                printable(entry_name));
    }
    entry.name = entry_name;
    spaces.observations.push_back(std::move(entry));
    sources.push_back(source);
    if (is_for_critic) critic_entries.emplace_back(entry_name);
  };
  const auto flags = [](Index count) { return ObservationEntry{.type = DType::kUInt8, .shape = {count}}; };
  const std::vector<Index> global = added.for_central_critic ? global_entries(joint) : std::vector<Index>();
  // The global state lists the agents in one order, so the critic must know whom it is valuing.
  if (const Index count = std::ssize(members); count > 1 && (added.agent_id || !global.empty())) {
    ObservationEntry id = flags(count);
    id.one_hot = {{}, {0}, {count}};
    add(id, kAgentIdEntry, -1, !added.agent_id);
  }
  if (added.acting) {
    add(flags(1), kActingEntry, -1, false);
    for (ActionSpec& head : spaces.actions) head.masked = head.kind == ActionSpec::Kind::kDiscrete;
  }
  for (const Index entry : global) add(joint.observations[entry], joint.observations[entry].name, entry, true);
  if (!added.for_central_critic || !global.empty() || all.size() == 1) return;

  for (Index place = 0; const Index other : other_agents(kinds_of_agents(joint), members.front())) {
    for (Index entry = all[other].entries.first; entry < all[other].entries.end(); ++entry) {
      const ObservationEntry& seen = joint.observations[entry];
      if (seen.label_classes == 0)
        add(seen, fmt::format("{}.{}.{}", kOthersEntry, place, own_name(joint, all[other], seen.name)), entry, true);
    }
    ++place;
  }
  add(flags(std::ssize(all) - 1), fmt::format("{}.present", kOthersEntry), -1, true);
}

}  // namespace lockstep
