#pragma once

#include <array>

#include "config/reader.hpp"
#include "distributed/group.hpp"
#include "rollout/vector_env.hpp"

namespace lockstep {

// The lowest and highest reward of the run, and discounted return of the last rollout.
class RewardRange {
 public:
  struct Extremes {
    double min_reward = 0;
    double max_reward = 0;
    double min_return = Interval::kHuge;
    double max_return = -Interval::kHuge;
  };

  RewardRange(const MemoryScope& memory, const VectorEnv& envs, double gamma);

  void before_step(Range slots);
  void after_step(Range slots);
  void add_reward(double reward);
  // Over all ranks, after a rollout. Every rank calls it.
  Extremes all_reduce(const Group& world);

 private:
  // Of a slot's episode so far.
  struct DiscountedReturn {
    double sum = 0;
    double discount = 1;
  };

  const VectorEnv& envs_;
  double gamma_;
  std::span<DiscountedReturn> returns_;
  Extremes of_rollout_;
  double min_reward_ = 0;
  double max_reward_ = 0;
};

}  // namespace lockstep
