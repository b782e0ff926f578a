#pragma once

#include <cmath>
#include <numbers>

#include "env/builtin/builtin_spec.hpp"
#include "kernels/tasks/cartpole.hpp"

namespace lockstep {

class CartPole : public CartPoleRules {
 public:
  using DeviceRules = CartPoleRules;
  using Tile = TaskTile<CartPoleRules>;
  static constexpr Index kTimeLimit = 500;
  static constexpr Index kSlotsPerThread = 1024;

  explicit CartPole(ConfigReader& config) : CartPoleRules{config.flag("env.options.sutton_barto_reward", false)} {}

  static ActionSpec action() { return {"action", ActionSpec::Kind::kDiscrete, 2}; }
  static void draw(const State& state, const Canvas& canvas) {
    const Canvas::Position2d cart{state[0] / 2.8, -0.2};
    canvas.stroke({-1, -0.27}, {1, -0.27}, 0.006, Canvas::kInk);
    canvas.stroke({cart.x - 0.08, cart.y}, {cart.x + 0.08, cart.y}, 0.06, Canvas::kBlue);
    canvas.stroke(cart, cart.ahead(state[2], 0.6), 0.02, Canvas::kOrange);
  }
};

}  // namespace lockstep
