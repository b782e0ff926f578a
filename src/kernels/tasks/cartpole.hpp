#pragma once

#include <algorithm>
#include <cmath>
#include <numbers>

#include "kernels/tasks/angles.hpp"
#include "kernels/tasks/task_slots.hpp"

namespace lockstep {

// Barto, Sutton and Anderson's pole on a cart, with the constants of Gymnasium's CartPole-v1.
struct CartPoleRules {
  using State = std::array<double, 4>;  // position, velocity, angle, spin
  using Observation = State;

  bool punish_falls = false;

  LOCKSTEP_HOST_DEVICE static Observation observe(const State& state) { return state; }

  LOCKSTEP_HOST_DEVICE static State start(Random& random) {
    State state;
    for (double& value : state) value = random.between(-0.05, 0.05);
    return state;
  }

  LOCKSTEP_HOST_DEVICE Outcome advance(State& state, std::span<const float> action) const {
    constexpr double kGravity = 9.8;
    constexpr double kPoleMass = 0.1;
    constexpr double kMass = 1 + kPoleMass;
    constexpr double kHalfPole = 0.5;
    constexpr double kSeconds = 0.02;

    const auto [position, velocity, angle, spin] = state;
    const auto [sine, cosine] = SineCosine(angle);
    const double push = ((action[0] == 1 ? 10.0 : -10.0) + kPoleMass * kHalfPole * (spin * spin) * sine) / kMass;
    const double spin_rate =
        (kGravity * sine - cosine * push) / (kHalfPole * (4.0 / 3 - kPoleMass * (cosine * cosine) / kMass));
    const double acceleration = push - kPoleMass * kHalfPole * spin_rate * cosine / kMass;
    state = {position + kSeconds * velocity, velocity + kSeconds * acceleration, angle + kSeconds * spin,
             spin + kSeconds * spin_rate};

    // As one comparison, which vectorises.
    const bool fallen = std::max(std::abs(state[0]) - 2.4, std::abs(state[2]) - std::numbers::pi / 15) > 0;
    const double usual = punish_falls ? 0 : 1;
    const double last = punish_falls ? -1 : 1;
    return {fallen ? last : usual, fallen};
  }
};

}  // namespace lockstep
