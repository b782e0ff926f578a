#include "algorithms/on_policy/ppo/advantages.hpp"

#include <limits>

#include "rollout/normalizers.hpp"

namespace lockstep {

AdvantageEstimator::AdvantageEstimator(const LearnerContext& context, const AdvantageSettings& settings)
    : settings_(settings),
      policy_(context.policy),
      collector_(context.collector),
      slots_(collector_.envs().slots().count),
      advantages_(context.memory.device<float>("rollout/advantages", {collector_.trajectory().rewards.device.size()})) {
  if (!settings.normalize_rewards) return;
  const MemoryScope normalizer = context.memory.within("normalizers/returns");
  return_moments_.emplace(normalizer, 1);
  discounted_returns_ = normalizer.saved_host<double>("discounted", StateScope::kSharded, {slots_});
}

void AdvantageEstimator::update_reward_normalizer(RunningMoments& moments, const Group& world) {
  const Trajectory& trajectory = collector_.trajectory();
  for (Index first = 0; first < advantages_.size(); first += slots_) {
    for (Index slot = 0; slot < slots_; ++slot) {
      double& discounted = discounted_returns_[slot];
      discounted = discounted * settings_.gamma + trajectory.rewards.host[first + slot];
      moments.add(0, discounted);
      if (trajectory.endings.host[first + slot] != Ending::kNone) discounted = 0;
    }
  }
  moments.count_samples(advantages_.size());
  all_reduce_moments(moments, world, "a reward");
}

void AdvantageEstimator::estimate(const Runtime& runtime) {
  constexpr float kNormalizedRewardClip = 10;
  const Trajectory& trajectory = collector_.trajectory();
  if (!collector_.computes_values())
    policy_.act(runtime.device, trajectory.observations, {}, {.values = trajectory.values});
  EstimateAdvantages gae{.advantages = advantages_,
                         .rewards = trajectory.rewards.device,
                         .endings = trajectory.endings.device,
                         .values = trajectory.values,
                         .final_values = trajectory.final_values,
                         .slots = slots_,
                         .gamma = static_cast<float>(settings_.gamma),
                         .lambda = static_cast<float>(settings_.gae_lambda),
                         .reward_clip = std::numeric_limits<float>::infinity()};
  if (return_moments_) {
    update_reward_normalizer(*return_moments_, runtime.world);
    gae.reward_scale = static_cast<float>(return_moments_->inverse_deviation(0));
    gae.reward_clip = kNormalizedRewardClip;
  }
  runtime.device.launch(gae);
}

}  // namespace lockstep
