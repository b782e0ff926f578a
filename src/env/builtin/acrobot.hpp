#pragma once

#include <cmath>
#include <numbers>

#include "env/builtin/builtin_spec.hpp"
#include "kernels/tasks/acrobot.hpp"

namespace lockstep {

class Acrobot : public AcrobotRules {
 public:
  using DeviceRules = AcrobotRules;
  using Tile = TaskTile<AcrobotRules>;
  static constexpr Index kTimeLimit = 500;
  static constexpr Index kSlotsPerThread = 128;

  explicit Acrobot(ConfigReader& /*config*/) {}

  static ActionSpec action() { return {"action", ActionSpec::Kind::kDiscrete, 3}; }

  static void draw(const State& state, const Canvas& canvas) {
    constexpr double kLink = 0.45;
    const Canvas::Position2d shoulder{0, 0};
    const Canvas::Position2d elbow = shoulder.ahead(std::numbers::pi - state[0], kLink);
    canvas.stroke({-1, kLink}, {1, kLink}, 0.006, Canvas::kInk);
    canvas.stroke(shoulder, elbow, 0.04, Canvas::kBlue);
    canvas.stroke(elbow, elbow.ahead(std::numbers::pi - state[0] - state[1], kLink), 0.04, Canvas::kOrange);
  }
};

}  // namespace lockstep
