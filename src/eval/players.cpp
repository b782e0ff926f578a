#include "eval/players.hpp"

#include <algorithm>
#include <cmath>

#include "core/text.hpp"

namespace lockstep {
namespace {

// Without labels and what Lockstep adds for a group, none of which the agent gives or the policy needs from it.
bool suits_agent(const PolicyDescription& policy, Spaces agent) {
  Spaces trained = policy.spaces;
  const bool adds_masks = trained.players > 1 && trained.find_entry(kActingEntry) >= 0;
  std::erase_if(trained.observations, [&](const ObservationEntry& entry) {
    const bool is_added = entry.name == kAgentIdEntry || entry.name == kActingEntry ||
                          is_within(entry.name, std::string(kOthersEntry)) ||
                          is_within(entry.name, std::string(kGlobalStateEntry));
    return entry.label_classes > 0 || (is_added && agent.find_entry(entry.name) < 0);
  });
  std::erase_if(agent.observations, [](const ObservationEntry& entry) { return entry.label_classes > 0; });
  for (ActionSpec& head : agent.actions) head.masked = head.masked || adds_masks;
  return trained.observations == agent.observations && trained.actions == agent.actions;
}

// Uniform over the legal options, or within the bounds.
float random_action(Random& random, const ActionSpec& head, Index column, std::span<const std::byte> mask) {
  if (head.kind == ActionSpec::Kind::kContinuous) {
    const bool is_bounded = std::isfinite(head.low[column]) && std::isfinite(head.high[column]);
    return is_bounded ? std::lerp(head.low[column], head.high[column], random.uniform()) : random.normal();
  }
  const Index legal = std::ssize(mask) - std::ranges::count(mask, std::byte{0});
  Index left = random.below(legal > 0 ? legal : head.size);
  Index option = 0;
  while ((legal > 0 && mask[option] == std::byte{0}) || left-- > 0) ++option;
  return static_cast<float>(option);
}

}  // namespace

LoadedPolicies::LoadedPolicies(const MemoryScope& memory, const std::vector<StoredPolicy>& stored,
                               const WorkspaceLimits& limits)
    : stored_(stored) {
  for (const StoredPolicy& policy : stored) policies_.emplace_back(memory.unsaved(), policy.description, limits);
}

std::vector<Policy*> LoadedPolicies::all() {
  std::vector<Policy*> pointers;
  for (Policy& policy : policies_) pointers.push_back(&policy);
  return pointers;
}

void LoadedPolicies::load(Device& device, const StateFiles& files) {
  for (std::size_t i = 0; i < stored_.size(); ++i) stored_[i].load(policies_[i], device, files);
}

std::vector<Index> agents_played_by(const PolicyDescription& policy, const Spaces& joint, const std::string& source) {
  const std::vector<AgentSpec> all = agents_of(joint);
  std::vector<Index> agents;
  // One that names none, as for Hanabi or a single agent, plays them all.
  for (Index agent = 0; agent < std::ssize(all) && policy.agents.empty(); ++agent) agents.push_back(agent);
  for (const std::string& name : policy.agents) {
    agents.push_back(std::ranges::find(all, name, &AgentSpec::name) - all.begin());
    if (agents.back() == std::ssize(all))
      bad_input("{}: the policy plays {}, but the environment has no such agent", source, printable(name));
  }
  for (const Index agent : agents) {
    const Spaces own = spaces_of(joint, all[agent]);
    if (suits_agent(policy, own)) continue;
    bad_input("{}: the policy {}, but the environment {}{}", source, policy.spaces.describe(), own.describe(),
              joint.agents.empty() ? "" : " for " + printable(all[agent].name));
  }
  return agents;
}

Players::Players(const MemoryScope& memory, VectorEnv& envs, const std::vector<Policy*>& own, const Settings& settings)
    : envs_(envs),
      opponents_(settings.eval.opponents),
      agents_(agents_of(envs.spaces())),
      opponent_policies_(memory.within("opponent"), opponents_.policies,
                         {.rows = envs.slots().count * std::ssize(agents_),
                          .convolution_workspace = own.front()->network().limits().convolution_workspace,
                          .lstm = own.front()->network().limits().lstm}) {
  if (!envs.spaces().is_multi_agent()) {
    collector_.emplace(Actor{memory, *own.front(), envs});
    return;
  }
  sides_ = memory.host<Side>("sides", {envs.slots().count, std::ssize(agents_)});
  std::vector<bool> has_own(agents_.size());
  std::vector<bool> has_opponent(agents_.size(), opponents_.policies.empty());
  for (Policy* policy : own) {
    const std::string& name = policy->description().group;
    groups_.push_back(
        {name.empty() ? "player" : name, agents_played_by(policy->description(), envs.spaces(), "evaluation")});
    actors_.emplace_back(Actor{memory, *policy, envs}, groups_.back().members, sides_, Side::kOwn,
                         GroupActor::Keeping{});
    for (const Index agent : groups_.back().members) has_own[agent] = true;
  }
  for (std::size_t number = 0; Policy * policy : opponent_policies_.all()) {
    const std::vector<Index> agents =
        agents_played_by(policy->description(), envs.spaces(), opponents_.policies[number++].model.string());
    actors_.emplace_back(Actor{memory.within("opponent"), *policy, envs}, agents, sides_, Side::kOpponent,
                         GroupActor::Keeping{});
    for (const Index agent : agents) has_opponent[agent] = true;
  }
  if (opponents_.seating == Opponents::Seating::kOtherTeams) {
    std::ranges::copy_if(settings.agents.teams, std::back_inserter(teams_), [&](const Team& team) {
      return std::ranges::all_of(team.members, [&](Index agent) -> bool { return has_own[agent]; });
    });
    if (teams_.empty()) bad_input("the policy plays no whole team; see agents.teams");
  }
  require_players(has_own, has_opponent);
}

void Players::require_players(const std::vector<bool>& has_own, const std::vector<bool>& has_opponent) const {
  std::vector<Side> sides(agents_.size());
  for (Index episode = 0; episode < std::max<Index>(std::ssize(teams_), 2); ++episode) {
    seat(episode, sides);
    for (std::size_t agent = 0; agent < sides.size(); ++agent) {
      const std::string name = printable(agents_[agent].name);
      if (sides[agent] == Side::kOpponent && !has_opponent[agent])
        bad_input("the other checkpoint has no policy for {}", name);
      if (sides[agent] == Side::kOwn && !has_own[agent])
        bad_input("the checkpoint has no policy for {}; evaluate the whole run, or set eval.opponent=random", name);
    }
  }
}

std::vector<const Policy*> Players::policies() const {
  if (collector_) return {&collector_->policy()};
  std::vector<const Policy*> all;
  for (const GroupActor& actor : actors_) all.push_back(&actor.policy());
  return all;
}

void Players::seat(Index episode, std::span<Side> sides) const {
  std::ranges::fill(sides, teams_.empty() ? Side::kOwn : Side::kOpponent);
  if (!teams_.empty()) {
    for (const Index agent : teams_[episode % std::ssize(teams_)].members) sides[agent] = Side::kOwn;
  } else if (opponents_.seating == Opponents::Seating::kEverySecond) {
    for (Index agent = 1 - episode % 2; agent < std::ssize(sides); agent += 2) sides[agent] = Side::kOpponent;
  }
}

void Players::take_sides() {
  for (Index slot = 0; slot < envs_.slots().count; ++slot)
    seat(envs_.keys().first_slot + slot, envs_.of_slot(sides_, slot));
}

void Players::play_at_random(Index slot, Index step) const {
  const Spaces& joint = envs_.spaces();
  Random random(envs_.keys().seed, Purpose::kRandomPlay, envs_.keys().first_slot + slot, step);
  Index place = slot * joint.players * joint.action_width();
  for (Index agent = 0; agent < std::ssize(agents_); ++agent) {
    const AgentSpec& own = agents_[agent];
    const std::span<const std::byte> record =
        envs_.buffers().observations.subspan((slot * joint.players + own.player) * envs_.record_bytes());
    for (Index number = own.heads.first; number < own.heads.end(); ++number) {
      const ActionSpec& head = joint.actions[number];
      for (Index column = 0; column < head.width(); ++column, ++place) {
        if (envs_.of_slot(sides_, slot)[agent] == Side::kOwn) continue;
        envs_.buffers().actions[place] = envs_.buffers().greedy_actions[place] =
            random_action(random, head, column, record.subspan(joint.mask_offset(number), head.masked ? head.size : 0));
      }
    }
  }
}

void Players::step(Device& device, ActMode mode, Index step) {
  if (collector_) {
    StepObserver nobody;
    collector_->collect(device, mode, step, nobody);
    return;
  }
  const Range slots{0, envs_.slots().count};
  for (const GroupActor& actor : actors_) {
    actor.observe(device, slots);
    // Q values have no distribution to sample.
    actor.queue_actions(device, 0,
                        actor.policy().description().head_kind == HeadKind::kQValues ? ActMode::kGreedy : mode, step);
  }
  device.synchronize();
  for (const GroupActor& actor : actors_) actor.deliver(slots);
  for (Index slot = 0; slot < slots.count && !teams_.empty() && opponents_.policies.empty(); ++slot)
    play_at_random(slot, step);
  envs_.step(slots);
}

}  // namespace lockstep
