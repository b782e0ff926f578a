#pragma once

#include "config/reader.hpp"
#include "env/agent_groups.hpp"

namespace lockstep {

// How an algorithm trains several agents.
enum class AgentTraining {
  kNone,
  kIndependent,    // each group has its own networks
  kCentralCritic,  // likewise, and its critic sees more than the agent does
  kOneNetwork,     // for all agents at every step, whether they act or not
};

struct SelfPlaySettings {
  Index pool = 0;  // of earlier policies; 0 if the present ones play every seat
  Index every_steps = 0;
  double latest_share = 0;  // of the episodes, in which they still do
};

// Agents who win or lose together.
struct Team {
  std::string name;
  std::vector<Index> members;
};

// The config's `agents` and `self_play` sections.
struct AgentSettings {
  AgentTraining training = AgentTraining::kNone;
  std::vector<std::string> names;
  std::vector<AgentGroup> groups;  // empty for a job with one agent
  std::vector<Team> teams;
  SelfPlaySettings self_play;

  // Whether each group has a policy, a rollout and a learner of its own.
  bool trains_groups() const { return !groups.empty() && training != AgentTraining::kOneNetwork; }
  Index largest_group() const;
  // What the names of a group's entries start with in a config.
  std::string entry_prefix(const AgentGroup& group) const { return groups.size() > 1 ? group.name + "." : ""; }
  // Lines for the user.
  std::string describe(const AgentGroup& group) const;
  std::string describe_self_play() const;
};

// `joint` is null if the environment is unknown.
AgentSettings read_agents(ConfigReader& config, const Spaces* joint, AgentTraining training, Index total_steps);

}  // namespace lockstep
