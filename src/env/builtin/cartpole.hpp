#pragma once

#include <cmath>
#include <numbers>

#include "env/builtin/builtin_spec.hpp"

namespace lockstep {

// Barto, Sutton and Anderson's pole on a cart, with the constants of Gymnasium's CartPole-v1.
class CartPole {
 public:
  using State = std::array<double, 4>;  // position, velocity, angle, spin
  using Observation = State;
  static constexpr Index kTimeLimit = 500;
  static constexpr Index kSlotsPerThread = 1024;

  explicit CartPole(ConfigReader& config) : punish_falls_(config.flag("env.options.sutton_barto_reward", false)) {}

  static ActionSpec action() { return {"action", ActionSpec::Kind::kDiscrete, 2}; }
  static Observation observe(const State& state) { return state; }

  static State start(Random& random) {
    State state;
    for (double& value : state) value = random.between(-0.05, 0.05);
    return state;
  }

  Outcome advance(State& state, std::span<const float> action) const {
    constexpr double kGravity = 9.8;
    constexpr double kPoleMass = 0.1;
    constexpr double kMass = 1 + kPoleMass;
    constexpr double kHalfPole = 0.5;
    constexpr double kSeconds = 0.02;

    const auto [position, velocity, angle, spin] = state;
    const double sine = std::sin(angle);
    const double cosine = std::cos(angle);
    const double push = ((action[0] == 1 ? 10 : -10) + kPoleMass * kHalfPole * (spin * spin) * sine) / kMass;
    const double spin_rate =
        (kGravity * sine - cosine * push) / (kHalfPole * (4.0 / 3 - kPoleMass * (cosine * cosine) / kMass));
    const double acceleration = push - kPoleMass * kHalfPole * spin_rate * cosine / kMass;
    state = {position + kSeconds * velocity, velocity + kSeconds * acceleration, angle + kSeconds * spin,
             spin + kSeconds * spin_rate};

    const bool fallen = std::abs(state[0]) > 2.4 || std::abs(state[2]) > std::numbers::pi / 15;
    if (punish_falls_) return {fallen ? -1.0 : 0.0, fallen};
    return {1, fallen};
  }

  static void draw(const State& state, const Canvas& canvas) {
    const Canvas::Position2d cart{state[0] / 2.8, -0.2};
    canvas.stroke({-1, -0.27}, {1, -0.27}, 0.006, Canvas::kInk);
    canvas.stroke({cart.x - 0.08, cart.y}, {cart.x + 0.08, cart.y}, 0.06, Canvas::kBlue);
    canvas.stroke(cart, cart.ahead(state[2], 0.6), 0.02, Canvas::kOrange);
  }

 private:
  bool punish_falls_;
};

}  // namespace lockstep
