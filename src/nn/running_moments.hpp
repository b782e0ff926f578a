#pragma once

#include <span>

#include "memory/memory_layout.hpp"

namespace lockstep {

// The mean and variance of some columns, over all ranks. Samples gather in pending(), which the ranks add up before
// each of them calls update(); the moments themselves are thus the same bits everywhere.
class RunningMoments {
 public:
  RunningMoments(const MemoryScope& memory, Index width);

  Index width() const { return std::ssize(mean_); }
  double mean(Index column) const { return count_[0] > 0 ? mean_[column] : 0; }
  // 1 until there are samples.
  double inverse_deviation(Index column, double min_variance = 0) const;

  bool has_samples() const { return count_[0] > 0; }
  bool is_empty() const { return !has_samples() && pending_.back() == 0; }
  // Until there is a mean, sums are taken about an origin: a first sample, which differs from rank to rank.
  void start_at(Index column, double sample) { mean_[column] = sample; }
  std::span<const double> origin() const { return mean_; }
  // Restates the pending sums about another.
  void move_origin(std::span<const double> origin);

  // Sums are taken about the current mean, which keeps the variance accurate for columns far from zero.
  void add(Index column, double value) {
    const double offset = value - mean_[column];
    pending_[column] += offset;
    pending_[width() + column] += offset * offset;
  }
  // The same for many values that have been summed elsewhere.
  void add_sums(Index column, double offsets, double squared_offsets) {
    pending_[column] += offsets;
    pending_[width() + column] += squared_offsets;
  }
  void count_samples(Index samples) { pending_.back() += static_cast<double>(samples); }

  // The count, the means and the variances: 1 + 2 * width numbers.
  void store(std::span<double> state) const;
  void load(std::span<const double> state);

  std::span<double> pending() const { return pending_; }
  void update();

 private:
  std::span<double> count_;
  std::span<double> mean_;
  std::span<double> variance_;
  std::span<double> pending_;
};

}  // namespace lockstep
