#pragma once

#include "kernels/observations.hpp"
#include "kernels/ppo_loss.hpp"
#include "kernels/rollout.hpp"

// Sums in double for the normalisers, each in an order that follows from its shape alone.
namespace lockstep {

// One level of the sums of a matrix's columns.
struct SumRowChunks {
  static constexpr Index kChunk = 64;

  DeviceSpan<double> sums;  // [chunks, width]
  DeviceSpan<const double> values;
  Index width = 0;

  Extent extent() const { return {sums.size() / width, width}; }
  LOCKSTEP_HOST_DEVICE void operator()(Index chunk, Index column) const {
    const DeviceSpan<const double> rows = values.subspan(chunk * kChunk * width, kChunk * width);
    double sum = 0;
    for (Index at = column; at < rows.size(); at += width) sum += rows[at];
    sums[chunk * width + column] = sum;
  }
};

// For each chunk of records, the sums of the numbers that `load` reads and of their squares, about an origin. That is
// the mean or, until there is one, the first record, which the first chunk passes on.
struct SumObservations {
  static constexpr Index kChunk = 256;

  DeviceSpan<double> sums;  // [chunks, 3, input_width], from the first of these columns: sums, squares and origin
  LoadObservations load;
  bool has_mean = false;
  DeviceSpan<const Ending> endings = {};  // if there may be padding

  Extent extent() const { return {divide_up(load.records.count, kChunk), load.width}; }
  LOCKSTEP_HOST_DEVICE void operator()(Index chunk, Index column) const {
    visit_dtype(load.type, [&](auto zero) {
      const auto value = [&](Index row) {
        return static_cast<double>(
            load.records[row].from(load.entry_offset).template as<const decltype(zero)>()[column]);
      };
      const double origin = has_mean ? load.exact_mean[column] : value(0);
      double sum = 0;
      double squares = 0;
      for (Index row = chunk * kChunk; row < (chunk + 1) * kChunk && row < load.records.count; ++row) {
        const double offset = is_padding(endings, row) ? 0 : value(row) - origin;
        sum += offset;
        squares += offset * offset;
      }
      const Index at = 3 * chunk * load.input_width + column;
      sums[at] = sum;
      sums[at + load.input_width] = squares;
      sums[at + 2 * load.input_width] = chunk == 0 ? origin : 0;
    });
  }
};

// Carries each slot's discounted return through a rollout, and sums it and its square about `origin`.
struct SumDiscountedReturns {
  DeviceSpan<double> sums;  // [slots, 2]
  DeviceSpan<double> returns;
  DeviceSpan<const float> rewards;
  DeviceSpan<const Ending> endings;
  double gamma = 0;
  double origin = 0;

  Extent extent() const { return {1, returns.size()}; }
  LOCKSTEP_HOST_DEVICE void operator()(Index /*row*/, Index slot) const {
    double discounted = returns[slot];
    double sum = 0;
    double squares = 0;
    for (Index at = slot; at < rewards.size() && endings[at] != Ending::kPadding; at += returns.size()) {
      discounted = discounted * gamma + rewards[at];
      sum += discounted - origin;
      squares += (discounted - origin) * (discounted - origin);
      if (endings[at] != Ending::kNone) discounted = 0;
    }
    returns[slot] = discounted;
    sums[2 * slot] = sum;
    sums[2 * slot + 1] = squares;
  }
};

// From SumAdvantages' partial sums to totals[minibatch]: the sum, that of the squares, and the count.
struct TotalAdvantages {
  DeviceSpan<double> totals;
  DeviceSpan<const double> sums;
  Index partials = 0;

  Extent extent() const { return {totals.size() / 3, 3}; }
  LOCKSTEP_HOST_DEVICE void operator()(Index minibatch, Index column) const {
    double total = 0;
    for (Index i = 0; i < partials; ++i) total += sums[3 * (minibatch * partials + i) + column];
    totals[3 * minibatch + column] = total;
  }
};

// From those totals over all ranks. Fewer than two samples are left as they are, since a lone one would become 0.
struct StandardizeAdvantages {
  DeviceSpan<Standardization> standardizations;
  DeviceSpan<const double> totals;

  Extent extent() const { return {1, standardizations.size()}; }
  LOCKSTEP_HOST_DEVICE void operator()(Index /*row*/, Index minibatch) const {
    const double count = totals[3 * minibatch + 2];
    standardizations[minibatch] = {};
    if (count < 2) return;
    const double mean = totals[3 * minibatch] / count;
    const double variance = totals[3 * minibatch + 1] / count - mean * mean;
    const double deviation = sqrt(variance < 0 ? 0 : variance);
    standardizations[minibatch] = {static_cast<float>(mean), static_cast<float>(1 / (deviation + 1e-8))};
  }
};

}  // namespace lockstep
