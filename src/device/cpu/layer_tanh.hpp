#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>
#include <limits>

#include "kernels/activation.hpp"

namespace lockstep {

// The tanh of a CPU's layers: a minimax ratio of polynomials, within 5e-7 and in half the operations of Tanh.
struct LayerTanh {
  static float of(float input) {
    const float x = saturated(input);
    const float s = x * x;
    return x * (1 + s * (0.129389822F + s * (2.96515087e-3F + s * 1.1577974e-5F))) /
           (1 + s * (0.46272245F + s * (2.38738023e-2F + s * (2.40646361e-4F + s * 2.50650118e-7F))));
  }

 private:
  // In integers, which leaves the multipliers to the polynomials. NaN stays NaN.
  static float saturated(float x) {
    constexpr auto kLimit = std::bit_cast<std::int32_t>(7.9F);
    constexpr auto kInfinity = std::bit_cast<std::int32_t>(std::numeric_limits<float>::infinity());
    const auto bits = std::bit_cast<std::int32_t>(x);
    const std::int32_t magnitude = bits & std::numeric_limits<std::int32_t>::max();
    return std::bit_cast<float>((bits ^ magnitude) | std::min(magnitude, kLimit) | ((kInfinity - magnitude) >> 31));
  }
};

}  // namespace lockstep
