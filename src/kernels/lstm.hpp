#pragma once

#include "kernels/activation.hpp"

namespace lockstep {

LOCKSTEP_HOST_DEVICE inline float logistic(float x) { return 1 / (exp_minus_one(clamped(-x, -30, 30)) + 2); }

// One step of some sequences. `gates` arrives as the sum of both products and leaves activated.
struct LstmStep {
  DeviceSpan<float> gates;  // [rows, 4, width]
  DeviceSpan<const float> input_bias;
  DeviceSpan<const float> hidden_bias;
  DeviceSpan<const float> previous_cell;
  DeviceSpan<float> cell;
  DeviceSpan<float> hidden;
  Index rows = 0;
  Index width = 0;

  Extent extent() const { return {rows, width}; }

  LOCKSTEP_HOST_DEVICE float sum(Index row, Index column) const {
    return gates[4 * row * width + column] + input_bias[column] + hidden_bias[column];
  }

  LOCKSTEP_HOST_DEVICE void operator()(Index row, Index unit) const {
    const float admit = logistic(sum(row, unit));
    const float keep = logistic(sum(row, width + unit));
    const float candidate = Tanh::of(sum(row, 2 * width + unit));
    const float show = logistic(sum(row, 3 * width + unit));
    const Index gate = 4 * row * width + unit;
    gates[gate] = admit;
    gates[gate + width] = keep;
    gates[gate + 2 * width] = candidate;
    gates[gate + 3 * width] = show;
    const float next = keep * previous_cell[row * width + unit] + admit * candidate;
    cell[row * width + unit] = next;
    hidden[row * width + unit] = show * Tanh::of(next);
  }
};

// The same step backwards. `gates` leaves as the gradient before activation, and `cell_gradient`, which arrives from
// the step after, leaves for the step before.
struct LstmStepBackward {
  DeviceSpan<float> gates;
  DeviceSpan<const float> previous_cell;
  DeviceSpan<const float> cell;
  DeviceSpan<const float> output_gradient;
  DeviceSpan<const float> hidden_gradient;  // from the step after
  DeviceSpan<float> cell_gradient;
  Index rows = 0;
  Index width = 0;

  Extent extent() const { return {rows, width}; }

  LOCKSTEP_HOST_DEVICE void operator()(Index row, Index unit) const {
    const Index at = row * width + unit;
    const Index gate = 4 * row * width + unit;
    const float admit = gates[gate];
    const float keep = gates[gate + width];
    const float candidate = gates[gate + 2 * width];
    const float show = gates[gate + 3 * width];
    const float squashed = Tanh::of(cell[at]);
    const float at_hidden = output_gradient[at] + hidden_gradient[at];
    const float at_cell = cell_gradient[at] + at_hidden * show * Tanh::grad(squashed);
    gates[gate] = at_cell * candidate * admit * (1 - admit);
    gates[gate + width] = at_cell * previous_cell[at] * keep * (1 - keep);
    gates[gate + 2 * width] = at_cell * admit * Tanh::grad(candidate);
    gates[gate + 3 * width] = at_hidden * squashed * show * (1 - show);
    cell_gradient[at] = at_cell * keep;
  }
};

}  // namespace lockstep
