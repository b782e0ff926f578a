#pragma once

#include <cmath>
#include <cstdint>

#include "core/types.hpp"

namespace lockstep {

// What numbers are drawn for. The values enter every draw, so changing one changes every run's results.
enum class Purpose : std::uint32_t {
  kParameters = 1,
  kTrainingEpisodes = 2,
  kActions = 3,
  kShuffle = 4,
  kEvaluationEpisodes = 5,
  kSelfCheck = 6,
  kReplay = 7,
  kExplorationRates = 8,
  kNewTransitions = 9,
  kTargetActions = 10,
  kActorSamples = 11,
  kOpponents = 12,
  kLearningTeams = 13,
  kRandomPlay = 14,
};

struct Words {
  std::uint32_t a, b, c, d;
};

// Philox4x32-10 (Salmon, Moraes, Dror and Shaw, 2011).
LOCKSTEP_HOST_DEVICE inline Words philox(Words counter, std::uint32_t key_low, std::uint32_t key_high) {
  for (int round = 0; round < 10; ++round) {
    const std::uint64_t left = std::uint64_t{0xD2511F53} * counter.a;
    const std::uint64_t right = std::uint64_t{0xCD9E8D57} * counter.c;
    counter = {static_cast<std::uint32_t>(right >> 32) ^ counter.b ^ key_low, static_cast<std::uint32_t>(right),
               static_cast<std::uint32_t>(left >> 32) ^ counter.d ^ key_high, static_cast<std::uint32_t>(left)};
    key_low += 0x9E3779B9;
    key_high += 0xBB67AE85;
  }
  return counter;
}

// The numbers that belong to one (seed, purpose, global slot, step). No generator state outlives a step, so draws do
// not depend on the rank count and a checkpoint needs only its counters.
class Random {
 public:
  LOCKSTEP_HOST_DEVICE Random(std::uint64_t seed, Purpose purpose, Index slot, Index step)
      : seed_(seed),
        counter_{0, static_cast<std::uint32_t>(slot), static_cast<std::uint32_t>(step),
                 static_cast<std::uint32_t>(step >> 32) << 8 | static_cast<std::uint32_t>(purpose)} {}

  LOCKSTEP_HOST_DEVICE std::uint32_t bits() {
    if (unused_ == 0) {
      block_ = block(counter_.a++);
      unused_ = 4;
    }
    const std::uint32_t next = block_.a;
    block_ = {block_.b, block_.c, block_.d, 0};
    --unused_;
    return next;
  }

  // Before any draw: goes on as if bits() had been called `count` times, so that threads can share one sequence.
  LOCKSTEP_HOST_DEVICE void skip(Index count) {
    counter_.a = static_cast<std::uint32_t>(count / 4);
    for (Index i = 0; i < count % 4; ++i) bits();
  }

  // Strictly between 0 and 1.
  LOCKSTEP_HOST_DEVICE float uniform() { return uniform_from(bits()); }
  LOCKSTEP_HOST_DEVICE static float uniform_from(std::uint32_t bits) {
    return (static_cast<float>(static_cast<std::int32_t>(bits >> 9)) + 0.5F) * 0x1p-23F;
  }

  // What bits() gives from its call number 4 * `number` on, for a loop that keeps no state.
  LOCKSTEP_HOST_DEVICE Words block(std::uint32_t number) const {
    return philox({number, counter_.b, counter_.c, counter_.d}, static_cast<std::uint32_t>(seed_),
                  static_cast<std::uint32_t>(seed_ >> 32));
  }

  LOCKSTEP_HOST_DEVICE double between(double low, double high) {
    return low + (high - low) * ((bits() + 0.5) * 0x1p-32);
  }

  // In [0, bound), for bounds far below 2^32.
  LOCKSTEP_HOST_DEVICE Index below(Index bound) { return static_cast<Index>(bits()) * bound >> 32; }

  LOCKSTEP_HOST_DEVICE float normal() {
    const float radius = sqrtf(-2.0F * logf(uniform()));
    return radius * cosf(6.283185307F * uniform());
  }

 private:
  std::uint64_t seed_;
  Words counter_;
  Words block_{};
  int unused_ = 0;
};

}  // namespace lockstep
