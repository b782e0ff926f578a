#include "eval/evaluator.hpp"

#include <algorithm>
#include <array>
#include <cmath>

namespace lockstep {

struct Evaluator::Sums {
  double returns = 0;
  double squares = 0;
  double lengths = 0;
  double successes = 0;
  double cut = 0;
};

std::string format_return(double value, int decimals) {
  if (value != 0 && std::abs(value) < 1e-4) return fmt::format("{:.2e}", value);
  const bool is_small = value != 0 && std::abs(value) < 10;
  const int needed = is_small ? 2 - static_cast<int>(std::floor(std::log10(std::abs(value)))) : 0;
  return fmt::format("{:.{}f}", value, std::max(decimals, needed));
}

// No seed of a config has the top bit, so these draws are not those of training.
Exploration evaluation_exploration(std::uint64_t seed, Index first_row, Index step) {
  return {seed | std::uint64_t{1} << 63, first_row, step};
}

Index Evaluator::batch_slots(const EvalSettings& settings, Index ranks) {
  constexpr Index kMaxSlots = 64;
  const Index share = divide_up(settings.episodes, ranks);
  return divide_up(share, divide_up(share, kMaxSlots));
}

Evaluator::Evaluator(const MemoryScope& memory, const EnvSpec& env_spec, const Graph& graph,
                     const EvalSettings& settings, Index ranks, const EnvResources& resources)
    : settings_(settings),
      reports_success_(env_spec.reports_success()),
      envs_(memory.within("evaluation").unsaved(), env_spec, {0, batch_slots(settings, ranks)}, resources),
      states_(memory.within("evaluation").unsaved(), graph, envs_),
      observations_(memory.device<std::byte>("evaluation/observations", {std::ssize(envs_.buffers().observations)})),
      actions_(memory.device<float>("evaluation/actions", {std::ssize(envs_.buffers().actions)})),
      counted_(memory.host<std::uint8_t>("evaluation/counted", {envs_.slots().count})) {}

void Evaluator::add_partner(const MemoryScope& memory, const Policy& partner) {
  const MemoryScope own = memory.within("evaluation/partner").unsaved();
  partner_.emplace(
      Partner{partner, {own, partner.description().graph, envs_}, own.pinned<float>("actions", {actions_.size()})});
}

void Evaluator::let_partner_act(Device& device, Index first_episode, const std::optional<Exploration>& exploration) {
  if (!partner_) return;
  partner_->states.forget_ended(device);
  partner_->policy.act(device, observations_,
                       {.actions = actions_, .exploration = exploration, .states = partner_->states.rows()});
  device.download(partner_->actions, actions_);
  device.synchronize();
  const Index players = envs_.spaces().players;
  const Index width = envs_.spaces().action_width();
  for (Index at = 0; at < actions_.size(); ++at) {
    const Index row = at / width;
    if ((first_episode + row / players + row % players) % 2 == 0) continue;
    envs_.buffers().actions[at] = envs_.buffers().greedy_actions[at] = partner_->actions[at];
  }
}

// Only each slot's first episode counts: taking whichever end first would favour short ones.
Index Evaluator::take_step(Device& device, const Policy& policy, Range episodes, std::uint64_t seed, Index step,
                           Sums& sums) {
  device.upload(observations_, envs_.buffers().observations);
  states_.forget_ended(device);
  std::optional<Exploration> exploration;
  if (!settings_.deterministic)
    exploration = evaluation_exploration(seed, episodes.first * envs_.spaces().players, step);
  policy.act(device, observations_, {.actions = actions_, .exploration = exploration, .states = states_.rows()});
  envs_.fetch(device, actions_);
  let_partner_act(device, episodes.first, exploration);
  envs_.step();
  Index playing = 0;
  for (Index slot = 0; slot < episodes.count; ++slot) {
    if (counted_[slot] != 0) continue;
    if (!envs_.ended(slot) && step < settings_.max_steps) {
      ++playing;
      continue;
    }
    counted_[slot] = 1;
    sums.cut += envs_.ended(slot) ? 0 : 1;
    sums.returns += envs_.episode_return(slot);
    sums.squares += envs_.episode_return(slot) * envs_.episode_return(slot);
    sums.successes += envs_.ended(slot) ? envs_.buffers().succeeded[slot] : 0;
    sums.lengths += static_cast<double>(envs_.episode_length(slot));
  }
  return playing;
}

std::optional<Evaluation> Evaluator::run(Device& device, const Group& world, const Policy& policy, std::uint64_t seed,
                                         const std::function<bool()>& should_cancel) {
  const Range own = share_of(settings_.episodes, world.rank(), world.size());
  const Network::FrozenWeights frozen(policy.network(), device);
  Sums sums;
  Range batch{own.first, 0};
  Index playing = 0;
  Index step = 0;
  const auto play = [&] {
    if (playing == 0) {
      if (batch.end() == own.end()) return false;
      batch = {batch.end(), std::min(own.end() - batch.end(), envs_.slots().count)};
      envs_.reset({seed, Purpose::kEvaluationEpisodes, batch.first});
      std::ranges::fill(counted_, 0);
      step = 0;
    }
    playing = take_step(device, policy, batch, seed, ++step, sums);
    return true;
  };
  if (!world.run_until_any_cancels(play, should_cancel)) return std::nullopt;
  std::array pooled = {sums.returns, sums.squares, sums.lengths, sums.successes, sums.cut};
  world.all_reduce_sum(pooled);
  const auto [returns, squares, lengths, successes, cut] = pooled;
  const auto episodes = static_cast<double>(settings_.episodes);
  const double mean = returns / episodes;
  return Evaluation{settings_.episodes,
                    mean,
                    std::sqrt(std::max(squares / episodes - mean * mean, 0.0)),
                    lengths / episodes,
                    reports_success_ ? std::optional(successes / episodes) : std::nullopt,
                    static_cast<Index>(cut)};
}

}  // namespace lockstep
