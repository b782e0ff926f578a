#include "algorithms/off_policy/r2d2/initial_priorities.hpp"

#include <algorithm>
#include <cmath>

namespace lockstep {

InitialPriorities::InitialPriorities(const MemoryScope& memory, const R2d2Settings& settings, Index slots, Index agents)
    : settings_(settings),
      width_(kPartialErrors + settings.sequences.n_step),
      rows_(memory.saved_host<double>("actors/errors", StateScope::kSharded, {slots, agents, width_})) {}

void InitialPriorities::start_episode(Index agent) { std::ranges::fill(row(agent), 0); }

void InitialPriorities::start_sequence(Index agent) {
  for (const Column column : {kMaxError, kErrorSum, kErrorCount}) row(agent)[column] = 0;
}

void InitialPriorities::add_step(Index agent, double max_q, double taken_q, double reward, bool terminated) {
  const std::span<double> own = row(agent);
  const std::span<double> partial = own.subspan(kPartialErrors);
  const auto add_error = [&](double error) {
    own[kMaxError] = std::max(own[kMaxError], std::abs(error));
    own[kErrorSum] += std::abs(error);
    ++own[kErrorCount];
  };
  const double gamma = settings_.off_policy.gamma;
  const auto n_step = static_cast<double>(partial.size());
  if (own[kPending] >= n_step) add_error(partial.back() + std::pow(gamma, n_step) * max_q);
  own[kPending] = std::min(own[kPending] + 1, n_step);
  std::shift_right(partial.begin(), partial.end(), 1);
  partial.front() = -taken_q;
  for (double& error : partial.first(static_cast<std::size_t>(own[kPending]))) {
    error += reward;
    reward *= gamma;
    if (terminated) add_error(error);
  }
}

double InitialPriorities::priority(Index agent) const {
  const std::span<const double> own = row(agent);
  return own[kErrorCount] > 0 ? settings_.priority(own[kMaxError], own[kErrorSum] / own[kErrorCount]) : 1;
}

}  // namespace lockstep
