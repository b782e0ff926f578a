#pragma once

#include <cmath>

#include "env/builtin/builtin_spec.hpp"

namespace lockstep {

// Moore's underpowered car in a valley, with the constants of Gymnasium's MountainCarContinuous-v0.
class MountainCar {
 public:
  using State = std::array<double, 2>;  // position, velocity
  using Observation = State;
  static constexpr Index kTimeLimit = 999;
  static constexpr Index kSlotsPerThread = 1024;

  explicit MountainCar(ConfigReader& config)
      : goal_velocity_(static_cast<float>(config.real("env.options.goal_velocity", 0, {}))) {}

  static ActionSpec action() { return {"action", ActionSpec::Kind::kContinuous, 1, false, {-1}, {1}}; }
  static Observation observe(const State& state) { return state; }
  static State start(Random& random) { return {static_cast<float>(random.between(-0.6, -0.4)), 0}; }

  // In floats, because Gymnasium keeps this environment's state in them.
  Outcome advance(State& state, std::span<const float> action) const {
    constexpr float kLeftWall = -1.2F;
    auto position = static_cast<float>(state[0]);
    const auto grad = static_cast<float>(0.0025 * std::cos(static_cast<double>(3 * position)));
    float velocity = std::clamp(static_cast<float>(state[1]) + (action[0] * 0.0015F - grad), -0.07F, 0.07F);
    position = std::clamp(position + velocity, kLeftWall, 0.6F);
    if (position == kLeftWall) velocity = std::max(velocity, 0.F);
    state = {position, velocity};
    const bool arrived = position >= 0.45F && velocity >= goal_velocity_;
    return {(arrived ? 100 : 0) - 0.1 * action[0] * action[0], arrived};
  }

  static void draw(const State& state, const Canvas& canvas) {
    const auto on_hill = [](double position) {
      return Canvas::Position2d{(position + 0.3) / 0.95, 0.4 * std::sin(3 * position)};
    };
    for (int chunk = -24; chunk < 12; ++chunk)
      canvas.stroke(on_hill(chunk / 20.0), on_hill((chunk + 1) / 20.0), 0.006, Canvas::kInk);
    canvas.stroke(on_hill(0.45), on_hill(0.45).ahead(0, 0.2), 0.012, Canvas::kOrange);
    canvas.dot(on_hill(state[0]).ahead(0, 0.06), 0.06, Canvas::kBlue);
  }

 private:
  float goal_velocity_;
};

}  // namespace lockstep
