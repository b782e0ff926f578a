#include "eval/evaluator.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>

#include "rollout/multi_agent_collector.hpp"

namespace lockstep {

std::string format_return(double value, int decimals) {
  if (value != 0 && std::abs(value) < 1e-4) return fmt::format("{:.2e}", value);
  const bool is_small = value != 0 && std::abs(value) < 10;
  const int needed = is_small ? 2 - static_cast<int>(std::floor(std::log10(std::abs(value)))) : 0;
  return fmt::format("{:.{}f}", value, std::max(decimals, needed));
}

Index Evaluator::batch_slots(const EvalSettings& settings, Index ranks) {
  constexpr Index kMaxSlots = 64;
  const Index share = divide_up(settings.episodes, ranks);
  return divide_up(share, divide_up(share, kMaxSlots));
}

AgentScore Evaluation::against_opponents() const {
  AgentScore all{.episodes = episodes, .mean_return = mean_return};
  for (const AgentScore& team : teams) {
    all.wins += team.wins;
    all.losses += team.losses;
  }
  return all;
}

Evaluator::Evaluator(const MemoryScope& memory, const Settings& settings, const std::vector<Policy*>& policies,
                     Index ranks)
    : settings_(settings.eval),
      envs_(memory.within("evaluation").unsaved(), *settings.eval_env_spec, {0, batch_slots(settings_, ranks)},
            settings.resources),
      players_(memory.within("evaluation").unsaved(), envs_, policies, settings),
      counted_(memory.host<std::uint8_t>("evaluation/counted", {envs_.slots().count})),
      all_agents_(envs_.spaces().agent_count()),
      group_sums_(memory.host<AgentSums>("evaluation/sums", {std::ssize(players_.groups())})),
      team_sums_(memory.host<AgentSums>("evaluation/sums", {std::ssize(players_.teams())})) {
  std::iota(all_agents_.begin(), all_agents_.end(), 0);
}

double Evaluator::count_agents(Index slot) {
  const auto mean_of = [&](std::span<const Index> agents, Side side) {
    return mean_return(envs_, slot, agents, players_.sides(), side);
  };
  for (std::size_t group = 0; group < group_sums_.size(); ++group) {
    const std::optional<double> mean = mean_of(players_.groups()[group].members, Side::kOwn);
    group_sums_[group].episodes += mean ? 1 : 0;
    group_sums_[group].returns += mean.value_or(0);
  }
  const double own = mean_of(all_agents_, Side::kOwn).value_or(0);
  if (team_sums_.empty()) return own;
  const double theirs = mean_of(all_agents_, Side::kOpponent).value_or(0);
  AgentSums& team = team_sums_[players_.team_in(slot)];
  team = {team.episodes + 1, team.returns + own, team.wins + (own > theirs ? 1 : 0),
          team.losses + (own < theirs ? 1 : 0)};
  return own;
}

std::vector<AgentScore> Evaluator::scores_of(const std::vector<Team>& sets, std::span<AgentSums> sums,
                                             const Group& world) {
  if (sets.empty()) return {};
  world.all_reduce_sum(as_doubles(sums));
  std::vector<AgentScore> scores;
  for (const AgentSums& own : sums) {
    scores.push_back({sets[scores.size()].name, static_cast<Index>(own.episodes), own.returns / own.episodes,
                      static_cast<Index>(own.wins), static_cast<Index>(own.losses)});
  }
  return scores;
}

// Only each slot's first episode counts: taking whichever end first would favour short ones.
Index Evaluator::count_ended(Index episodes, Index step, Sums& sums) {
  Index running = 0;
  for (Index slot = 0; slot < episodes; ++slot) {
    if (counted_[slot] != 0) continue;
    if (!envs_.ended(slot) && step < settings_.max_steps) {
      ++running;
      continue;
    }
    counted_[slot] = 1;
    sums.cut += envs_.ended(slot) ? 0 : 1;
    const double score = group_sums_.empty() ? envs_.episode_return(slot) : count_agents(slot);
    sums.returns += score;
    sums.squares += score * score;
    sums.successes += envs_.ended(slot) ? envs_.buffers().succeeded[slot] : 0;
    sums.lengths += static_cast<double>(envs_.episode_length(slot));
  }
  return running;
}

std::optional<Evaluation> Evaluator::run(Device& device, const Group& world, std::uint64_t seed,
                                         const std::function<bool()>& should_cancel) {
  const Range own = share_of(settings_.episodes, world.rank(), world.size());
  std::deque<Network::FrozenWeights> frozen;
  for (const Policy* policy : players_.policies()) frozen.emplace_back(policy->network(), device);
  std::ranges::fill(group_sums_, AgentSums{});
  std::ranges::fill(team_sums_, AgentSums{});
  Sums sums;
  Range batch{own.first, 0};
  Index running = 0;
  Index step = 0;
  const auto take_step = [&] {
    if (running == 0) {
      if (batch.end() == own.end()) return false;
      batch = {batch.end(), std::min(own.end() - batch.end(), envs_.slots().count)};
      envs_.reset({seed, Purpose::kEvaluationEpisodes, batch.first});
      players_.take_sides();
      std::ranges::fill(counted_, 0);
      step = 0;
    }
    players_.step(device, settings_.mode(), ++step);
    running = count_ended(batch.count, step, sums);
    return true;
  };
  if (!world.run_until_any_cancels(take_step, should_cancel)) return std::nullopt;
  world.all_reduce_sum(as_doubles(std::span(&sums, 1)));

  const auto episodes = static_cast<double>(settings_.episodes);
  const double mean = sums.returns / episodes;
  return Evaluation{settings_.episodes,
                    mean,
                    std::sqrt(std::max(sums.squares / episodes - mean * mean, 0.0)),
                    sums.lengths / episodes,
                    envs_.env_spec().reports_success() ? std::optional(sums.successes / episodes) : std::nullopt,
                    static_cast<Index>(sums.cut),
                    scores_of(players_.groups(), group_sums_, world),
                    scores_of(players_.teams(), team_sums_, world)};
}

}  // namespace lockstep
