#pragma once

#include <cmath>
#include <numbers>

#include "env/builtin/builtin_spec.hpp"

namespace lockstep {

// Swinging up a rod of unit mass and length, with the constants of Gymnasium's Pendulum-v1.
class Pendulum {
 public:
  using State = std::array<double, 2>;  // angle from upright, spin
  using Observation = std::array<double, 3>;
  static constexpr Index kTimeLimit = 200;
  static constexpr Index kSlotsPerThread = 512;

  explicit Pendulum(ConfigReader& config) : gravity_(config.real("env.options.g", 10, {})) {}

  static ActionSpec action() { return {"action", ActionSpec::Kind::kContinuous, 1, false, {-2}, {2}}; }
  static Observation observe(const State& state) { return {std::cos(state[0]), std::sin(state[0]), state[1]}; }
  static State start(Random& random) {
    return {random.between(-std::numbers::pi, std::numbers::pi), random.between(-1, 1)};
  }

  Outcome advance(State& state, std::span<const float> action) const {
    constexpr double kSeconds = 0.05;
    auto& [angle, spin] = state;
    const float torque = action[0];  // products with it round to float, as NumPy's do
    const double tilt = std::remainder(angle, 2 * std::numbers::pi);
    const double cost = tilt * tilt + 0.1 * spin * spin + static_cast<double>(0.001F * (torque * torque));
    spin =
        std::clamp(spin + (1.5 * gravity_ * std::sin(angle) + static_cast<double>(3 * torque)) * kSeconds, -8.0, 8.0);
    angle += spin * kSeconds;
    return {-cost, false};
  }

  static void draw(const State& state, const Canvas& canvas) {
    const Canvas::Position2d pivot{0, 0};
    canvas.stroke(pivot, pivot.ahead(-state[0], 0.7), 0.06, Canvas::kOrange);
    canvas.dot(pivot, 0.03, Canvas::kInk);
  }

 private:
  double gravity_;
};

}  // namespace lockstep
