#include "algorithms/off_policy/r2d2/initial_priorities.hpp"

#include <algorithm>
#include <cmath>

namespace lockstep {

InitialPriorities::InitialPriorities(const MemoryScope& memory, const R2d2Settings& settings, Index slots, Index agents)
    : settings_(settings),
      width_(kPartialErrors + settings.sequences.n_step),
      fields_(memory.saved_host<double>("actors/errors", StateScope::kSharded, {slots, agents, width_})) {}

void InitialPriorities::start_episode(Index agent) { std::ranges::fill(fields(agent), 0); }

void InitialPriorities::forget(Index agent) { std::fill_n(&fields(agent)[kLargest], kPartialErrors - kLargest, 0); }

void InitialPriorities::add_step(Index agent, double best, double taken, double reward, bool terminated) {
  const std::span<double> own = fields(agent);
  const std::span<double> partial = own.subspan(kPartialErrors);  // the newest first
  const auto count = [&](double error) {
    own[kLargest] = std::max(own[kLargest], std::abs(error));
    own[kSum] += std::abs(error);
    ++own[kCount];
  };
  const auto reach = static_cast<double>(partial.size());
  if (own[kSteps] >= reach) count(partial.back() + std::pow(settings_.gamma, reach) * best);
  own[kSteps] = std::min(own[kSteps] + 1, reach);
  std::shift_right(partial.begin(), partial.end(), 1);
  partial.front() = -taken;
  for (double& error : partial.first(static_cast<std::size_t>(own[kSteps]))) {
    error += reward;
    reward *= settings_.gamma;
    if (terminated) count(error);
  }
}

double InitialPriorities::priority(Index agent) const {
  const std::span<const double> own = fields(agent);
  return own[kCount] > 0 ? settings_.priority(own[kLargest], own[kSum] / own[kCount]) : 1;
}

}  // namespace lockstep
