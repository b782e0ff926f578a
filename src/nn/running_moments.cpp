#include "nn/running_moments.hpp"

#include <algorithm>
#include <cmath>

namespace lockstep {

RunningMoments::RunningMoments(const MemoryScope& memory, Index width)
    : count_(memory.saved_host<double>("count", StateScope::kReplicated, {1})),
      mean_(memory.saved_host<double>("mean", StateScope::kReplicated, {width})),
      variance_(memory.saved_host<double>("variance", StateScope::kReplicated, {width})),
      pending_(memory.host<double>("pending", {2 * width + 1})) {}

double RunningMoments::inverse_deviation(Index column, double min_variance) const {
  return count_[0] > 0 ? 1 / std::sqrt(std::max(variance_[column], min_variance) + 1e-8) : 1;
}

void RunningMoments::move_origin(std::span<const double> origin) {
  const double samples = pending_.back();
  for (Index column = 0; column < width(); ++column) {
    const double shift = mean_[column] - origin[column];
    pending_[width() + column] += shift * (2 * pending_[column] + samples * shift);
    pending_[column] += samples * shift;
    mean_[column] = origin[column];
  }
}

void RunningMoments::store(std::span<double> state) const {
  state.front() = count_[0];
  std::ranges::copy(variance_, std::ranges::copy(mean_, state.begin() + 1).out);
}

void RunningMoments::load(std::span<const double> state) {
  count_[0] = state.front();
  std::ranges::copy(state.subspan(1, width()), mean_.begin());
  std::ranges::copy(state.last(width()), variance_.begin());
}

void RunningMoments::update() {
  const double total = count_[0] + pending_.back();
  if (total == 0) return;
  for (Index column = 0; column < width(); ++column) {
    const double shift = pending_[column] / total;
    const double mean_square = (count_[0] * variance_[column] + pending_[width() + column]) / total;
    mean_[column] += shift;
    variance_[column] = std::max(mean_square - shift * shift, 0.0);
  }
  count_[0] = total;
  std::ranges::fill(pending_, 0);
}

}  // namespace lockstep
