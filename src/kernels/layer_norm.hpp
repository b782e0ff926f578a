#pragma once

#include <cmath>

#include "kernels/basic.hpp"

namespace lockstep {

struct RowStatistics {
  float mean = 0;
  float inverse_deviation = 0;
  // Backwards: the means of the gradient at the standardised row, and of its product with that row.
  float gradient_mean = 0;
  float gradient_overlap = 0;
};

// The input of a layer norm, which is torch.nn.LayerNorm's.
struct NormRows {
  static constexpr float kEpsilon = 1e-5F;

  DeviceSpan<const float> input;
  DeviceSpan<const float> weight;
  DeviceSpan<RowStatistics> statistics;

  Extent each_row() const { return {statistics.size(), 1}; }
  Extent each_element() const { return {statistics.size(), weight.size()}; }
  LOCKSTEP_HOST_DEVICE Index at(Index row, Index column) const { return row * weight.size() + column; }
  LOCKSTEP_HOST_DEVICE float standardized(Index row, Index column) const {
    return (input[at(row, column)] - statistics[row].mean) * statistics[row].inverse_deviation;
  }
  template <class Team, class Term>
  LOCKSTEP_HOST_DEVICE float mean_of(Team team, Term term) const {
    return team.sum(weight.size(), term) / static_cast<float>(weight.size());
  }
};

struct MeasureRows {
  NormRows rows;

  Extent extent() const { return rows.each_row(); }
  LOCKSTEP_HOST_DEVICE void operator()(Index row, Index /*column*/) const { reduce(row, SerialTeam{}); }
  template <class Team>
  LOCKSTEP_HOST_DEVICE void reduce(Index row, Team team) const {
    const DeviceSpan<const float> values = rows.input.from(rows.at(row, 0));
    const float mean = rows.mean_of(team, [&](Index i) { return values[i]; });
    const float variance = rows.mean_of(team, [&](Index i) { return (values[i] - mean) * (values[i] - mean); });
    if (team.is_leader()) rows.statistics[row] = {mean, 1 / sqrtf(variance + NormRows::kEpsilon)};
  }
};

// The standardised rows times `factors`: the weight for the output, or the output's gradient for the weight's.
struct ScaleRows {
  NormRows rows;
  DeviceSpan<float> output;
  DeviceSpan<const float> factors;
  Index factor_stride = 0;

  Extent extent() const { return rows.each_element(); }
  LOCKSTEP_HOST_DEVICE void operator()(Index row, Index column) const {
    output[rows.at(row, column)] = rows.standardized(row, column) * factors[row * factor_stride + column];
  }
};

struct MeasureRowGradients {
  NormRows rows;
  DeviceSpan<const float> output_gradient;

  Extent extent() const { return rows.each_row(); }
  LOCKSTEP_HOST_DEVICE void operator()(Index row, Index /*column*/) const { reduce(row, SerialTeam{}); }
  template <class Team>
  LOCKSTEP_HOST_DEVICE void reduce(Index row, Team team) const {
    const auto gradient = [&](Index i) { return output_gradient[rows.at(row, i)] * rows.weight[i]; };
    const float overlap = rows.mean_of(team, [&](Index i) { return gradient(i) * rows.standardized(row, i); });
    const float mean = rows.mean_of(team, gradient);
    if (!team.is_leader()) return;
    rows.statistics[row].gradient_mean = mean;
    rows.statistics[row].gradient_overlap = overlap;
  }
};

struct NormBackward {
  NormRows rows;
  DeviceSpan<const float> output_gradient;
  DeviceSpan<float> input_gradient;

  Extent extent() const { return rows.each_element(); }
  LOCKSTEP_HOST_DEVICE void operator()(Index row, Index column) const {
    const RowStatistics& own = rows.statistics[row];
    const Index at = rows.at(row, column);
    input_gradient[at] = own.inverse_deviation * (output_gradient[at] * rows.weight[column] - own.gradient_mean -
                                                  rows.standardized(row, column) * own.gradient_overlap);
  }
};

}  // namespace lockstep
