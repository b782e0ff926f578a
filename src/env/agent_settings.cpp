#include "env/agent_settings.hpp"

#include <fmt/ranges.h>
#include <fnmatch.h>

#include <algorithm>
#include <numeric>

#include "core/error.hpp"
#include "core/text.hpp"

namespace lockstep {
namespace {

constexpr Index kMaxPool = 4096;

bool is_name_character(char letter) {
  return std::isalnum(static_cast<unsigned char>(letter)) != 0 || letter == '_' || letter == '-';
}

// It becomes part of the names of arrays, metrics and config keys.
std::string as_group_name(std::string text) {
  std::ranges::replace_if(text, std::not_fn(is_name_character), '_');
  return text.empty() ? "agents" : text;
}

// "adversary" for adversary_0 and adversary_1.
std::string common_stem(const std::vector<std::string>& names, const std::vector<Index>& members) {
  const auto stem = [&](Index agent) {
    return names[agent].substr(0, names[agent].find_last_not_of("0123456789_") + 1);
  };
  const bool is_common = std::ranges::all_of(members, [&](Index agent) { return stem(agent) == stem(members[0]); });
  return is_common ? stem(members[0]) : "";
}

std::vector<Team> with_distinct_names(std::vector<Team> sets) {
  const std::vector<Team> given = sets;
  for (std::size_t number = 0; number < sets.size(); ++number) {
    if (std::ranges::count(given, given[number].name, &Team::name) > 1) sets[number].name += fmt::format("-{}", number);
  }
  return sets;
}

std::vector<Team> one_for_each(const std::vector<std::string>& names) {
  std::vector<Team> sets;
  sets.reserve(names.size());
  for (const std::string& name : names) sets.push_back({as_group_name(name), {std::ssize(sets)}});
  return with_distinct_names(sets);
}

std::vector<Team> by_spaces(const std::vector<std::string>& names, const std::vector<Index>& kinds) {
  std::vector<Team> sets;
  for (Index kind = 0; kind < std::ssize(kinds); ++kind) {
    Team set;
    for (Index agent = 0; agent < std::ssize(kinds); ++agent) {
      if (kinds[agent] == kind) set.members.push_back(agent);
    }
    if (set.members.empty()) continue;
    set.name = as_group_name(common_stem(names, set.members));
    sets.push_back(set);
  }
  return with_distinct_names(sets);
}

std::string list_agents(const std::vector<std::string>& names, const std::vector<Index>& agents) {
  constexpr std::size_t kMostShown = 8;
  std::vector<std::string> shown;
  for (const Index agent : std::span(agents).first(std::min(agents.size(), kMostShown)))
    shown.push_back(printable(names[agent]));
  return fmt::format("{}{}", fmt::join(shown, ", "),
                     agents.size() > kMostShown ? fmt::format(" and {} more", agents.size() - kMostShown) : "");
}

// Empty after a complaint.
std::vector<Team> read_listed(ConfigReader& config, const std::string& key, const Value& mapping,
                              const std::vector<std::string>& names) {
  std::vector<Index> all(names.size());
  std::iota(all.begin(), all.end(), 0);
  const auto refuse = [&](const std::string& problem) {
    config.complain(key, fmt::format("{}; the agents are {}", problem, list_agents(names, all)));
    return std::vector<Team>();
  };
  std::vector<Team> sets;
  std::vector<Index> times_listed(names.size());
  for (std::size_t i = 0; i + 1 < mapping.items.size(); i += 2) {
    Team set{mapping.items[i].text, {}};
    const Value& listed = mapping.items[i + 1];
    if (set.name != as_group_name(set.name))
      return refuse(fmt::format("the name '{}' may have only letters, digits, _ and -", printable(set.name)));
    for (const Value& pattern : listed.kind == Value::Kind::kList ? listed.items : std::vector{listed}) {
      const std::size_t before = set.members.size();
      std::ranges::copy_if(all, std::back_inserter(set.members), [&](Index agent) {
        return pattern.text == names[agent] || fnmatch(pattern.text.c_str(), names[agent].c_str(), 0) == 0;
      });
      if (set.members.size() == before) return refuse(fmt::format("no agent matches {}", printable(pattern.yaml())));
    }
    if (set.members.empty()) return refuse(fmt::format("{} lists no agent", set.name));
    std::ranges::sort(set.members);
    for (const Index agent : set.members) ++times_listed[agent];
    sets.push_back(set);
  }
  for (const Index agent : all) {
    if (times_listed[agent] != 1) {
      return refuse(fmt::format("{} is {}, and each agent must be listed once", printable(names[agent]),
                                times_listed[agent] == 0 ? "left out" : "listed twice"));
    }
  }
  // The order in which a config has them must not matter to a resume.
  std::ranges::sort(sets, {}, &Team::members);
  return sets;
}

// The key is auto, separate, or a mapping from names to agents. Empty for auto, or an empty mapping.
std::vector<Team> read_partition(ConfigReader& config, const std::string& key, const std::vector<std::string>& names) {
  const Value* word = config.peek(key);
  if (word != nullptr && word->kind != Value::Kind::kMapping && word->kind != Value::Kind::kNull) {
    const std::string choice =
        config.choice(key, "auto", {"auto", "separate"}, "; or a mapping such as {red: [agent_0], blue: [agent_1]}");
    return choice == "separate" ? one_for_each(names) : std::vector<Team>();
  }
  const Value mapping = config.mapping(key);
  return mapping.items.empty() || names.empty() ? std::vector<Team>() : read_listed(config, key, mapping, names);
}

SelfPlaySettings read_self_play(ConfigReader& config, Index total_steps) {
  SelfPlaySettings settings{config.integer("self_play.pool", 0, {0, kMaxPool})};
  config.fix_on_resume("self_play.pool");
  if (settings.pool == 0) {
    for (const char* key : {"self_play.every_steps", "self_play.latest_share"})
      config.inapplicable(key, "needs a pool of earlier policies; set self_play.pool=10");
    return settings;
  }
  settings.every_steps =
      config.integer("self_play.every_steps", std::max<Index>(total_steps / (2 * settings.pool), 1), {1});
  settings.latest_share = config.real("self_play.latest_share", 0.5, {0, 1});
  return settings;
}

// Complains if not.
bool have_equal_spaces(ConfigReader& config, const AgentSettings& settings, const std::vector<Index>& kinds,
                       const Team& set) {
  for (const Index agent : set.members) {
    if (kinds[agent] == kinds[set.members[0]]) continue;
    const std::string pair = list_agents(settings.names, {set.members[0], agent});
    if (settings.training == AgentTraining::kOneNetwork) {
      config.complain(
          "algorithm.name",
          fmt::format("has one network for all agents, and the spaces of {} differ; use ppo or mappo", pair));
    } else {
      config.complain("agents.groups", fmt::format("{} cannot share a policy, since their spaces differ", pair));
    }
    return false;
  }
  return true;
}

}  // namespace

Index AgentSettings::largest_group() const {
  Index largest = 1;
  for (const AgentGroup& group : groups) largest = std::max(largest, std::ssize(group.members));
  return largest;
}

std::string AgentSettings::describe(const AgentGroup& group) const {
  const bool is_inferred = trains_groups() && group.members.size() > 1;
  return fmt::format("Group {}: one policy for {}{}", group.name, list_agents(names, group.members),
                     is_inferred ? " (see agents.groups)" : "");
}

std::string AgentSettings::describe_self_play() const {
  std::vector<std::string> sides;
  sides.reserve(teams.size());
  for (const Team& team : teams) sides.push_back(list_agents(names, team.members));
  return fmt::format(
      "Self-play: {} (see agents.teams). In {:g}% of the episodes a team meets one of the last {}, taken every {}",
      fmt::join(sides, " against "), 100 * (1 - self_play.latest_share), counted(self_play.pool, "snapshot"),
      counted(self_play.every_steps, "step"));
}

AgentSettings read_agents(ConfigReader& config, const Spaces* joint, AgentTraining training, Index total_steps) {
  AgentSettings settings{training};
  const bool in_groups = training == AgentTraining::kIndependent || training == AgentTraining::kCentralCritic;
  const bool asks_for_groups =
      in_groups && (training == AgentTraining::kCentralCritic || config.peek("agents.groups") != nullptr);
  if (joint != nullptr && (training == AgentTraining::kNone || (!joint->is_multi_agent() && !asks_for_groups))) {
    for (const char* section : {"agents", "self_play"})
      config.inapplicable(section, "applies to several agents, with ppo, mappo, a2c or r2d2; remove it");
    return settings;
  }
  if (joint != nullptr) {
    for (const AgentSpec& agent : agents_of(*joint)) settings.names.push_back(agent.name);
  }
  std::vector<Team> sets;
  if (training == AgentTraining::kOneNetwork) {
    for (const char* key : {"agents.groups", "self_play"})
      config.inapplicable(key, "does not apply to r2d2, whose one network plays every agent; use ppo or mappo");
  } else {
    sets = read_partition(config, "agents.groups", settings.names);
    settings.self_play = read_self_play(config, total_steps);
  }
  // Hanabi's games are kept as moves, and expand to its own records alone.
  const bool keeps_records = training == AgentTraining::kOneNetwork && joint != nullptr && joint->agents.empty();
  const AddedEntries added{.agent_id = !keeps_records && config.flag("agents.ids", false),
                           .for_central_critic = training == AgentTraining::kCentralCritic,
                           .acting = training == AgentTraining::kOneNetwork && !keeps_records};
  settings.teams = read_partition(config, "agents.teams", settings.names);
  config.fix_on_resume({"agents.groups", "agents.ids"});
  if (joint == nullptr) return settings;

  const std::vector<Index> kinds = kinds_of_agents(*joint);
  if (sets.empty())
    sets = by_spaces(settings.names, training == AgentTraining::kOneNetwork ? std::vector<Index>(kinds.size()) : kinds);
  for (const Team& set : sets) {
    const std::vector<Index> members =
        have_equal_spaces(config, settings, kinds, set) ? set.members : std::vector{set.members[0]};
    settings.groups.emplace_back(*joint, set.name, members, added);
  }
  if (settings.teams.empty()) settings.teams = sets.size() > 1 ? sets : one_for_each(settings.names);
  if (settings.self_play.pool > 0 && settings.teams.size() < 2)
    config.complain("self_play.pool", "needs two teams or more, and there is one; see agents.teams");
  return settings;
}

}  // namespace lockstep
