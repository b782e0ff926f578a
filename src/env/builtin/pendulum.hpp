#pragma once

#include <cmath>
#include <numbers>

#include "env/builtin/builtin_spec.hpp"
#include "kernels/tasks/pendulum.hpp"

namespace lockstep {

class Pendulum : public PendulumRules {
 public:
  using DeviceRules = PendulumRules;
  using Tile = TaskTile<PendulumRules>;
  static constexpr Index kTimeLimit = 200;
  static constexpr Index kSlotsPerThread = 512;

  explicit Pendulum(ConfigReader& config) : PendulumRules{config.real("env.options.g", 10, {})} {}

  static ActionSpec action() { return {"action", ActionSpec::Kind::kContinuous, 1, false, {-2}, {2}}; }
  static void draw(const State& state, const Canvas& canvas) {
    const Canvas::Position2d pivot{0, 0};
    canvas.stroke(pivot, pivot.ahead(-state[0], 0.7), 0.06, Canvas::kOrange);
    canvas.dot(pivot, 0.03, Canvas::kInk);
  }
};

}  // namespace lockstep
