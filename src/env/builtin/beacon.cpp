#include "env/builtin/beacon.hpp"

#include <algorithm>
#include <cstdlib>

namespace lockstep {
namespace {

// pysc2's classes of the player_relative plane.
constexpr std::byte kOwnUnit{1};
constexpr std::byte kNeutralUnit{3};
constexpr Index kRelations = 5;

Index cell_of(const Beacon::State& state, Beacon::Part part) { return static_cast<Index>(state.at(part)); }

}  // namespace

Spaces Beacon::spaces() const {
  constexpr auto kDiscrete = ActionSpec::Kind::kDiscrete;
  return {{{"screen", DType::kUInt8, {2, side_, side_}, {kRelations, 2}}},
          {{.name = "function", .kind = kDiscrete, .size = kFunctions, .masked = true},
           {.name = "queued", .kind = kDiscrete, .size = 2, .used_by = {kMoveScreen}},
           {.name = "screen",
            .kind = kDiscrete,
            .size = side_ * side_,
            .used_by = {kSelectPoint, kMoveScreen},
            .grid = "screen"}}};
}

bool Beacon::is_on_beacon(const State& state) const {
  const Index unit = cell_of(state, kUnit);
  const Index beacon = cell_of(state, kBeacon);
  return std::abs(unit / side_ - beacon / side_) <= 1 && std::abs(unit % side_ - beacon % side_) <= 1;
}

void Beacon::move_beacon(State& state) const {
  Random random(cell_of(state, kSeed), Purpose::kTrainingEpisodes, 0, cell_of(state, kScore));
  do {
    const Index row = 1 + random.below(side_ - 2);
    state[kBeacon] = static_cast<double>(row * side_ + 1 + random.below(side_ - 2));
  } while (is_on_beacon(state));
}

Beacon::State Beacon::start(Random& random) const {
  State state{};
  state[kUnit] = static_cast<double>(random.below(side_ * side_));
  state[kOrder] = state[kQueuedOrder] = -1;
  state[kSeed] = random.bits();
  move_beacon(state);
  return state;
}

Outcome Beacon::advance(State& state, std::span<const float> action) const {
  const auto function = static_cast<Index>(action[0]);
  const double target = action[2];
  if (function == kSelectArmy) state[kSelected] = 1;
  if (function == kSelectPoint) state[kSelected] = target == state[kUnit] ? 1 : 0;
  if (function == kMoveScreen && state[kSelected] != 0) {
    const bool waits = action[1] != 0 && state[kOrder] >= 0;
    state[kQueuedOrder] = waits ? target : -1;
    if (!waits) state[kOrder] = target;
  }
  if (const Index order = cell_of(state, kOrder); order >= 0) {
    const Index unit = cell_of(state, kUnit);
    const auto towards = [](Index from, Index to) { return std::clamp(to, from - 1, from + 1); };
    state[kUnit] =
        static_cast<double>(towards(unit / side_, order / side_) * side_ + towards(unit % side_, order % side_));
    if (state[kUnit] == state[kOrder]) state[kOrder] = std::exchange(state[kQueuedOrder], -1);
  }
  if (!is_on_beacon(state)) return {};
  ++state[kScore];
  move_beacon(state);
  return {1};
}

void Beacon::draw(const State& state, const Canvas& canvas) const {
  const double cell = 2 / static_cast<double>(side_);
  const auto spot = [&](Part part) {
    const auto [row, column] = std::div(cell_of(state, part), side_);
    return Canvas::Position2d{(static_cast<double>(column) + 0.5) * cell - 1,
                              1 - (static_cast<double>(row) + 0.5) * cell};
  };
  canvas.dot(spot(kBeacon), 1.5 * cell, Canvas::kOrange);
  canvas.dot(spot(kUnit), cell / 2, state[kSelected] != 0 ? Canvas::kBlue : Canvas::kInk);
}

void Beacon::observe(const State& state, std::span<std::byte> record) const {
  const Index cells = side_ * side_;
  const std::byte selected{state[kSelected] != 0};
  std::ranges::fill(record, std::byte{0});
  for (Index row = -1; row <= 1; ++row)
    std::fill_n(&record[cell_of(state, kBeacon) + row * side_ - 1], 3, kNeutralUnit);
  record[cell_of(state, kUnit)] = kOwnUnit;
  record[cells + cell_of(state, kUnit)] = selected;
  std::ranges::fill(record.subspan(2 * cells), std::byte{1});
  record[2 * cells + kMoveScreen] = selected;
}

}  // namespace lockstep
