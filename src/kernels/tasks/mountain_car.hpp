#pragma once

#include <algorithm>

#include "kernels/activation.hpp"
#include "kernels/tasks/angles.hpp"
#include "kernels/tasks/task_slots.hpp"

namespace lockstep {

// Moore's underpowered car in a valley, with the constants of Gymnasium's MountainCarContinuous-v0.
struct MountainCarRules {
  using State = std::array<double, 2>;  // position, velocity
  using Observation = State;

  float goal_velocity = 0;

  LOCKSTEP_HOST_DEVICE static Observation observe(const State& state) { return state; }
  LOCKSTEP_HOST_DEVICE static State start(Random& random) {
    return {static_cast<float>(random.between(-0.6, -0.4)), 0};
  }

  // In floats, because Gymnasium keeps this environment's state in them.
  LOCKSTEP_HOST_DEVICE Outcome advance(State& state, std::span<const float> action) const {
    constexpr float kLeftWall = -1.2F;
    auto position = static_cast<float>(state[0]);
    const auto grad = static_cast<float>(0.0025 * SineCosine(3 * position).cosine);
    float velocity = clamped(static_cast<float>(state[1]) + (action[0] * 0.0015F - grad), -0.07F, 0.07F);
    position += velocity;
    velocity = std::max(velocity, position <= kLeftWall ? 0.F : velocity);
    position = clamped(position, kLeftWall, 0.6F);
    state = {position, velocity};
    // As one comparison, which vectorises.
    const bool arrived = std::min(position - 0.45F, velocity - goal_velocity) >= 0;
    return {(arrived ? 100.0 : 0.0) - 0.1 * action[0] * action[0], arrived};
  }
};

}  // namespace lockstep
