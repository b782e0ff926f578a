#include "eval/evaluator.hpp"

#include <algorithm>
#include <array>
#include <cmath>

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

Evaluator::Evaluator(const MemoryScope& memory, const EnvSpec& env_spec, Policy& policy, const EvalSettings& settings,
                     Index ranks, const EnvResources& resources)
    : settings_(settings),
      envs_(memory.within("evaluation").unsaved(), env_spec, {0, batch_slots(settings, ranks)}, resources),
      collector_({memory.within("evaluation").unsaved(), policy, envs_}),
      counted_(memory.host<std::uint8_t>("evaluation/counted", {envs_.slots().count})) {}

void Evaluator::add_partner(const MemoryScope& memory, Policy& partner) {
  partner_.emplace(Actor{memory.within("evaluation/partner").unsaved(), partner, envs_});
}

void Evaluator::before_step(Device& device, Range /*slots*/, Index step) {
  if (!partner_) return;
  partner_->act(device, settings_.mode(), step);
  const Index players = envs_.spaces().players;
  const Index width = envs_.spaces().action_width();
  for (Index row = 0; row < envs_.slots().count * players; ++row) {
    const Index episode = envs_.keys().first_slot + row / players;
    if ((episode + row % players) % 2 == 0) continue;
    const std::span<float> action = envs_.buffers().actions.subspan(row * width, width);
    std::ranges::copy(partner_->actions().subspan(row * width, width), action.begin());
    partner_->policy().scale_actions(action);
    std::ranges::copy(action, &envs_.buffers().greedy_actions[row * width]);
  }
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
    sums.returns += envs_.episode_return(slot);
    sums.squares += envs_.episode_return(slot) * envs_.episode_return(slot);
    sums.successes += envs_.ended(slot) ? envs_.buffers().succeeded[slot] : 0;
    sums.lengths += static_cast<double>(envs_.episode_length(slot));
  }
  return running;
}

std::optional<Evaluation> Evaluator::run(Device& device, const Group& world, std::uint64_t seed,
                                         const std::function<bool()>& should_cancel) {
  const Range own = share_of(settings_.episodes, world.rank(), world.size());
  const Network::FrozenWeights frozen(collector_.policy().network(), device);
  Sums sums;
  Range batch{own.first, 0};
  Index running = 0;
  Index step = 0;
  const auto take_step = [&] {
    if (running == 0) {
      if (batch.end() == own.end()) return false;
      batch = {batch.end(), std::min(own.end() - batch.end(), envs_.slots().count)};
      envs_.reset({seed, Purpose::kEvaluationEpisodes, batch.first});
      std::ranges::fill(counted_, 0);
      step = 0;
    }
    collector_.collect(device, settings_.mode(), ++step, *this);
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
                    static_cast<Index>(sums.cut)};
}

}  // namespace lockstep
