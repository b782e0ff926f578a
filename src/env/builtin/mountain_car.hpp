#pragma once

#include <cmath>

#include "env/builtin/builtin_spec.hpp"
#include "kernels/tasks/mountain_car.hpp"

namespace lockstep {

class MountainCar : public MountainCarRules {
 public:
  using DeviceRules = MountainCarRules;
  using Tile = TaskTile<MountainCarRules>;
  static constexpr Index kTimeLimit = 999;
  static constexpr Index kSlotsPerThread = 1024;

  explicit MountainCar(ConfigReader& config)
      : MountainCarRules{static_cast<float>(config.real("env.options.goal_velocity", 0, {}))} {}

  static ActionSpec action() { return {"action", ActionSpec::Kind::kContinuous, 1, false, {-1}, {1}}; }
  static void draw(const State& state, const Canvas& canvas) {
    const auto on_hill = [](double position) {
      return Canvas::Position2d{(position + 0.3) / 0.95, 0.4 * std::sin(3 * position)};
    };
    for (int chunk = -24; chunk < 12; ++chunk)
      canvas.stroke(on_hill(chunk / 20.0), on_hill((chunk + 1) / 20.0), 0.006, Canvas::kInk);
    canvas.stroke(on_hill(0.45), on_hill(0.45).ahead(0, 0.2), 0.012, Canvas::kOrange);
    canvas.dot(on_hill(state[0]).ahead(0, 0.06), 0.06, Canvas::kBlue);
  }
};

}  // namespace lockstep
