#include "algorithms/off_policy/ddpg/reward_range.hpp"

#include <algorithm>
#include <utility>

namespace lockstep {

RewardRange::RewardRange(const MemoryScope& memory, const VectorEnv& envs, double gamma)
    : envs_(envs),
      gamma_(gamma),
      returns_(memory.host<DiscountedReturn>("actors/discounted_return", {envs.slots().count})) {
  memory.save("actors/discounted_return", StateScope::kSharded, as_doubles(returns_), {envs.slots().count, 2});
  memory.save("extremes/least_reward", min_reward_);
  memory.save("extremes/most_reward", max_reward_);
}

void RewardRange::before_step(Range slots) {
  for (Index slot = slots.first; slot < slots.end(); ++slot) {
    if (envs_.is_starting(slot)) returns_[slot] = {};
  }
}

void RewardRange::after_step(Range slots) {
  constexpr double kNegligibleDiscount = 0.01;  // so that an endless episode gives returns too
  for (Index slot = slots.first; slot < slots.end(); ++slot) {
    const double reward = envs_.buffers().rewards[slot];
    add_reward(reward);
    DiscountedReturn& own = returns_[slot];
    own.sum += own.discount * reward;
    own.discount *= gamma_;
    if (!envs_.done(slot) && own.discount > kNegligibleDiscount) continue;
    of_rollout_.min_return = std::min(of_rollout_.min_return, own.sum);
    of_rollout_.max_return = std::max(of_rollout_.max_return, own.sum);
    own = {};
  }
}

void RewardRange::add_reward(double reward) {
  of_rollout_.min_reward = std::min(of_rollout_.min_reward, reward);
  of_rollout_.max_reward = std::max(of_rollout_.max_reward, reward);
}

RewardRange::Extremes RewardRange::all_reduce(const Group& world) {
  const Extremes own = std::exchange(of_rollout_, {});
  std::array maxima = {-own.min_reward, own.max_reward, -own.min_return, own.max_return};
  world.all_reduce_max(maxima);
  const auto [negated_min_reward, max_reward, negated_min_return, max_return] = maxima;
  min_reward_ = std::min(min_reward_, -negated_min_reward);
  max_reward_ = std::max(max_reward_, max_reward);
  return {min_reward_, max_reward_, -negated_min_return, max_return};
}

}  // namespace lockstep
