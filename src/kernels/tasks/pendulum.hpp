#pragma once

#include <numbers>

#include "kernels/tasks/angles.hpp"
#include "kernels/tasks/task_slots.hpp"

namespace lockstep {

// Swinging up a rod of unit mass and length, with the constants of Gymnasium's Pendulum-v1.
struct PendulumRules {
  using State = std::array<double, 2>;  // angle from upright, spin
  using Observation = std::array<double, 3>;

  double gravity = 0;

  LOCKSTEP_HOST_DEVICE static Observation observe(const State& state) {
    const SineCosine angle(state[0]);
    return {angle.cosine, angle.sine, state[1]};
  }
  LOCKSTEP_HOST_DEVICE static State start(Random& random) {
    return {random.between(-std::numbers::pi, std::numbers::pi), random.between(-1, 1)};
  }

  LOCKSTEP_HOST_DEVICE Outcome advance(State& state, std::span<const float> action) const {
    constexpr double kSeconds = 0.05;
    auto& [angle, spin] = state;
    const float torque = action[0];  // products with it round to float, as NumPy's do
    const double tilt = within_half_turn(angle);
    const double cost = tilt * tilt + 0.1 * spin * spin + static_cast<double>(0.001F * (torque * torque));
    spin = within(spin + (1.5 * gravity * SineCosine(angle).sine + static_cast<double>(3 * torque)) * kSeconds, 8);
    angle += spin * kSeconds;
    return {-cost, false};
  }
};

}  // namespace lockstep
