#pragma once

#include "env/builtin/builtin_spec.hpp"

namespace lockstep {

// The bit-flipping task of Andrychowicz et al., 2017, with continuous actions: every bit whose action is above 0 flips.
// A step earns -1 unless it leaves the bits equal to the goal, and an episode lasts as many steps as there are bits.
class BitFlip {
 public:
  using State = std::array<double, 2>;  // the bits and the goal, as whole numbers
  static constexpr Index kSlotsPerThread = 512;
  static constexpr Packing kPacking = Packing::kBinary;

  explicit BitFlip(ConfigReader& config)
      : bits_(config.integer("env.options.bits", 15, {1, std::numeric_limits<double>::digits})),
        random_goal_(config.flag("env.options.random_goal", false)) {}

  Index time_limit() const { return bits_; }
  Spaces spaces() const {
    Spaces spaces{{},
                  {{"flips", ActionSpec::Kind::kContinuous, bits_, false, std::vector<float>(bits_, -1),
                    std::vector<float>(bits_, 1)}}};
    for (const std::string_view name : {kAchievedGoal, kDesiredGoal, std::string_view("observation")}) {
      spaces.observations.push_back({std::string(name), DType::kUInt8, {bits_}});
    }
    return spaces;
  }

  State start(Random& random) const {
    const std::uint64_t all = (std::uint64_t{1} << bits_) - 1;
    const auto draw = [&] {
      const std::uint64_t high = random.bits();
      return (high << 32 | random.bits()) & all;
    };
    return {static_cast<double>(draw()), static_cast<double>(random_goal_ ? draw() : all)};
  }

  Outcome advance(State& state, std::span<const float> action) const {
    auto bits = static_cast<std::uint64_t>(state[0]);
    for (Index i = 0; i < bits_; ++i) bits ^= action[i] > 0 ? std::uint64_t{1} << i : 0;
    state[0] = static_cast<double>(bits);
    const bool solved = state[0] == state[1];
    return {solved ? 0.0 : -1.0, false, solved};
  }

  void observe(const State& state, std::span<std::byte> record) const {
    for (Index i = 0; i < bits_; ++i) {
      const auto bit = [&](double word) { return static_cast<std::byte>(static_cast<std::uint64_t>(word) >> i & 1); };
      record[i] = record[2 * bits_ + i] = bit(state[0]);
      record[bits_ + i] = bit(state[1]);
    }
  }

  static float goal_reward(std::span<const float> achieved, std::span<const float> desired) {
    return std::ranges::equal(achieved, desired) ? 0 : -1;
  }

 private:
  Index bits_;
  bool random_goal_;
};

}  // namespace lockstep
