#pragma once

#include <deque>

#include "rollout/collector.hpp"
#include "rollout/group_actor.hpp"
#include "runtime/settings.hpp"

namespace lockstep {

// Policies from checkpoints, which no checkpoint of this job saves.
class LoadedPolicies {
 public:
  // `stored` outlives it.
  LoadedPolicies(const MemoryScope& memory, const std::vector<StoredPolicy>& stored, const WorkspaceLimits& limits);

  std::vector<Policy*> all();
  void load(Device& device, const StateFiles& files);

 private:
  const std::vector<StoredPolicy>& stored_;
  std::deque<Policy> policies_;
};

// The agents that a policy plays. Throws, naming `source`, if the environment lacks one or has other spaces.
std::vector<Index> agents_played_by(const PolicyDescription& policy, const Spaces& joint, const std::string& source);

// All who act in the slots of an evaluation or a video: the policies, and their opponents.
class Players {
 public:
  // All that is passed by reference outlives it.
  Players(const MemoryScope& memory, VectorEnv& envs, const std::vector<Policy*>& own, const Settings& settings);

  void load_opponents(Device& device, const StateFiles& files) { opponent_policies_.load(device, files); }
  std::vector<const Policy*> policies() const;

  // After the slots have been reset.
  void take_sides();
  void step(Device& device, ActMode mode, Index step);

  // These are empty for one agent.
  std::span<const Side> sides() const { return sides_; }
  const std::vector<Team>& groups() const { return groups_; }
  // Those that the policies play in turn, against opponents.
  const std::vector<Team>& teams() const { return teams_; }
  Index team_in(Index slot) const { return (envs_.keys().first_slot + slot) % std::ssize(teams_); }

 private:
  void require_players(const std::vector<bool>& has_own, const std::vector<bool>& has_opponent) const;
  void seat(Index episode, std::span<Side> sides) const;
  void play_at_random(Index slot, Index step) const;

  VectorEnv& envs_;
  const Opponents& opponents_;
  std::vector<AgentSpec> agents_;
  std::optional<Collector> collector_;  // for one agent
  LoadedPolicies opponent_policies_;
  std::span<Side> sides_;  // [slots, agents]
  std::deque<GroupActor> actors_;
  std::vector<Team> groups_;
  std::vector<Team> teams_;
};

}  // namespace lockstep
