#pragma once

#include "env/builtin/builtin_spec.hpp"

namespace lockstep {

// StarCraft II's MoveToBeacon in miniature, with its kind of observation and action. A unit that must first be selected
// walks a cell a step, diagonals too, towards where it was sent. It scores by entering the 3 x 3 beacon, which then
// moves.
class Beacon {
 public:
  enum Function { kNoOp, kSelectPoint, kSelectArmy, kMoveScreen, kFunctions };
  // Places are cell numbers, row by row, and -1 stands for no order.
  enum Part { kUnit, kBeacon, kSelected, kOrder, kQueuedOrder, kSeed, kScore, kParts };
  using State = std::array<double, kParts>;
  static constexpr Index kTimeLimit = 120;
  static constexpr Index kSlotsPerThread = 256;

  explicit Beacon(ConfigReader& config) : side_(config.integer("env.options.size", 16, {8, 256})) {}

  Spaces spaces() const;
  State start(Random& random) const;
  Outcome advance(State& state, std::span<const float> action) const;
  void observe(const State& state, std::span<std::byte> record) const;
  void draw(const State& state, const Canvas& canvas) const;

 private:
  bool is_on_beacon(const State& state) const;
  void move_beacon(State& state) const;

  Index side_;
};

}  // namespace lockstep
