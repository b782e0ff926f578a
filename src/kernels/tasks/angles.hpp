#pragma once

#include <numbers>

#include "kernels/vector_math.hpp"

// Free of branches and library calls, so that loops over slots vectorise. Within a million radians they are within two
// units in the last place.
namespace lockstep {

// Adding this rounds a double to an integer, and leaves that in the low bits.
inline constexpr double kDoubleRounder = 0x1.8p52;

struct SineCosine {
  LOCKSTEP_HOST_DEVICE explicit SineCosine(double angle) {
    const double shifted = angle * (2 / std::numbers::pi) + kDoubleRounder;
    const double quarters = shifted - kDoubleRounder;
    // Pi / 2 in three parts, of which the first two multiply exactly.
    const double r =
        ((angle - quarters * 0x1.921fb544p+0) - quarters * 0x1.0b4611a6p-34) - quarters * 0x1.3198a2e037073p-69;
    // Taylor series, in pairs of terms that do not wait for each other.
    const double s = r * r;
    const double t = s * s;
    const double odd =
        (-1. / 6 + s * (1. / 120)) +
        t * ((-1. / 5040 + s * (1. / 362'880)) + t * ((-1. / 39'916'800 + s * (1. / 6'227'020'800)) +
                                                      t * (-1. / 1'307'674'368'000 + s * (1. / 355'687'428'096'000))));
    const double even =
        (-1. / 2 + s * (1. / 24)) +
        t * ((-1. / 720 + s * (1. / 40'320)) + t * ((-1. / 3'628'800 + s * (1. / 479'001'600)) +
                                                    t * (-1. / 87'178'291'200 + s * (1. / 20'922'789'888'000))));
    const double sine_of_rest = r + r * s * odd;
    const double cosine_of_rest = 1 + s * even;
    const auto quarter = with_bits_of<std::uint64_t>(shifted);
    const auto with_sign = [](double value, std::uint64_t turn) {
      return with_bits_of<double>(with_bits_of<std::uint64_t>(value) ^ (turn & 2) << 62);
    };
    sine = with_sign((quarter & 1) == 0 ? sine_of_rest : cosine_of_rest, quarter);
    cosine = with_sign((quarter & 1) == 0 ? cosine_of_rest : sine_of_rest, quarter + 1);
  }

  double sine = 0;
  double cosine = 0;
};

// std::remainder(angle, 2 pi)
LOCKSTEP_HOST_DEVICE inline double within_half_turn(double angle) {
  constexpr double kTurn = 2 * std::numbers::pi;
  constexpr double kLeadingBits = 0x1.921fb54p+2;
  const double turns = (angle * (1 / kTurn) + kDoubleRounder) - kDoubleRounder;
  return (angle - turns * kLeadingBits) - turns * (kTurn - kLeadingBits);
}

LOCKSTEP_HOST_DEVICE inline double within(double value, double limit) {
  const double raised = value < -limit ? -limit : value;
  return raised > limit ? limit : raised;
}

}  // namespace lockstep
