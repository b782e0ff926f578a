#pragma once

#include <numbers>

#include "kernels/tasks/angles.hpp"
#include "kernels/tasks/task_slots.hpp"

namespace lockstep {

// Two links driven at the elbow, as in Sutton and Barto's book, with the constants of Gymnasium's Acrobot-v1: unit
// masses, lengths and inertias, and centres of mass half way along.
struct AcrobotRules {
  using State = std::array<double, 4>;  // shoulder angle, elbow angle, and their spins
  using Observation = std::array<double, 6>;

  LOCKSTEP_HOST_DEVICE static Observation observe(const State& state) {
    SineCosine shoulder(state[0]);
    SineCosine elbow(state[1]);
    return {shoulder.cosine, shoulder.sine, elbow.cosine, elbow.sine, state[2], state[3]};
  }

  LOCKSTEP_HOST_DEVICE static State start(Random& random) {
    State state;
    for (double& value : state) value = random.between(-0.1, 0.1);
    return state;
  }

  LOCKSTEP_HOST_DEVICE static Outcome advance(State& state, std::span<const float> action) {
    constexpr double kSeconds = 0.2;
    constexpr double kPi = std::numbers::pi;
    const double torque = action[0] - 1;
    // One step of the classical Runge-Kutta method.
    State first = rates(state, torque);
    State second = rates(moved(state, first, kSeconds / 2), torque);
    State third = rates(moved(state, second, kSeconds / 2), torque);
    State fourth = rates(moved(state, third, kSeconds), torque);
    state = moved(state, moved(moved(moved(first, second, 2), third, 2), fourth, 1), kSeconds / 6);
    state = {within_half_turn(state[0]), within_half_turn(state[1]), within(state[2], 4 * kPi),
             within(state[3], 9 * kPi)};
    const bool raised = -SineCosine(state[0]).cosine - SineCosine(state[0] + state[1]).cosine > 1;
    return {raised ? 0.0 : -1.0, raised};
  }

 private:
  LOCKSTEP_HOST_DEVICE static State moved(const State& state, const State& rate, double time) {
    return {state[0] + time * rate[0], state[1] + time * rate[1], state[2] + time * rate[2], state[3] + time * rate[3]};
  }

  LOCKSTEP_HOST_DEVICE static State rates(const State& state, double torque) {
    constexpr double kGravity = 9.8;
    auto [shoulder, elbow, shoulder_spin, elbow_spin] = state;
    auto [bend, reach] = SineCosine(elbow);
    const double inertia = 3.5 + reach;
    const double coupling = 1.25 + 0.5 * reach;
    const double lower_load = 0.5 * kGravity * SineCosine(shoulder + elbow).sine;
    const double upper_load = -(0.5 * elbow_spin + shoulder_spin) * elbow_spin * bend +
                              1.5 * kGravity * SineCosine(shoulder).sine + lower_load;
    const double elbow_rate =
        (torque + coupling / inertia * upper_load - 0.5 * shoulder_spin * shoulder_spin * bend - lower_load) /
        (1.25 - coupling * coupling / inertia);
    return {shoulder_spin, elbow_spin, -(coupling * elbow_rate + upper_load) / inertia, elbow_rate};
  }
};

}  // namespace lockstep
