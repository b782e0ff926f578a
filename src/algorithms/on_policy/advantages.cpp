#include "algorithms/on_policy/advantages.hpp"

#include <limits>

#include "rollout/normalizers.hpp"

namespace lockstep {

AdvantageEstimator::AdvantageEstimator(const RolloutContext& context, const AdvantageSettings& settings)
    : settings_(settings),
      policy_(context.policy),
      trajectory_(context.trajectory),
      rows_(trajectory_.rows.count),
      advantages_(context.memory.device<float>("rollout/advantages", {trajectory_.rewards.device.size()})),
      advantage_sums_(context.memory, "rollout/advantage_sums", rows_, EstimateAdvantages::kSums) {
  if (!settings.normalize_rewards) return;
  const MemoryScope normalizer = context.memory.within("normalizers/returns");
  return_moments_.emplace(normalizer, 1);
  const Shape by_slot = context.members == 1 ? Shape{rows_} : Shape{rows_ / context.members, context.members};
  discounted_returns_ = normalizer.saved_device<double>("discounted", StateScope::kSharded, by_slot);
  return_sums_.emplace(normalizer, "sums", rows_, 2);
}

void AdvantageEstimator::queue_return_sums(Device& device) const {
  if (!return_moments_ || !return_sums_) return;
  device.launch(SumDiscountedReturns{return_sums_->matrix(), discounted_returns_, trajectory_.rewards.device,
                                     trajectory_.endings.device, settings_.gamma, return_moments_->origin().front()});
  return_sums_->queue(device);
}

void AdvantageEstimator::estimate(const Runtime& runtime) {
  constexpr float kNormalizedRewardClip = 10;
  if (!trajectory_.has_values)
    policy_.act(runtime.device, trajectory_.observations, {}, {.values = trajectory_.values});
  EstimateAdvantages gae{.advantages = advantages_,
                         .rewards = trajectory_.rewards.device,
                         .endings = trajectory_.endings.device,
                         .values = trajectory_.values,
                         .final_values = trajectory_.final_values,
                         .slots = rows_,
                         .gamma = static_cast<float>(settings_.gamma),
                         .lambda = static_cast<float>(settings_.gae_lambda),
                         .reward_clip = std::numeric_limits<float>::infinity(),
                         .sums = advantage_sums_.matrix()};
  if (return_moments_ && return_sums_) {
    return_moments_->add_sums(0, return_sums_->totals()[0], return_sums_->totals()[1]);
    return_moments_->count_samples(trajectory_.samples);
    all_reduce_moments(*return_moments_, runtime.world, "a reward");
    gae.reward_scale = static_cast<float>(return_moments_->inverse_deviation(0));
    gae.reward_clip = kNormalizedRewardClip;
  }
  runtime.device.launch(gae);
  advantage_sums_.queue(runtime.device);
}

double AdvantageEstimator::explained_variance(const Group& world) const {
  const std::span<const double> own = advantage_sums_.totals();
  std::array sums = {own[0], own[1], own[2], own[3], static_cast<double>(trajectory_.samples)};
  world.all_reduce_sum(sums);
  const auto [errors, squared_errors, returns, squared_returns, count] = sums;
  return 1 - (squared_errors - errors * errors / count) / (squared_returns - returns * returns / count);
}

}  // namespace lockstep
