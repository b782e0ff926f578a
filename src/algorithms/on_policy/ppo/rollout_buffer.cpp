#include "algorithms/on_policy/ppo/rollout_buffer.hpp"

#include <algorithm>
#include <cmath>
#include <limits>

#include "rollout/normalizers.hpp"

namespace lockstep {
namespace {

constexpr float kRewardClip = 10;  // deviations of the discounted return

}  // namespace

Rollout::Rollout(const MemoryScope& memory, const RolloutSettings& settings, const Policy& policy,
                 const ActingSide& side, std::uint64_t seed)
    : settings_(settings),
      policy_(policy),
      envs_(side.envs),
      slots_(envs_.slots().count),
      kept_(
          Trajectory::declare(memory.within("rollout"), policy.description(), settings.steps, settings.slice, slots_)),
      on_host_(side.is_apart ? std::optional(Trajectory::declare(side.memory.within("rollout"), policy.description(),
                                                                 settings.steps, settings.slice, slots_))
                             : std::nullopt),
      players_(side, on_host_.value_or(kept_), settings.slice, seed) {
  const MemoryScope own = memory.within("rollout");
  const Shape samples = {settings.steps, slots_};
  advantages_ = own.device<float>("advantages", samples);
  rewards_ = own.device<float>("rewards", samples);
  endings_ = own.device<Ending>("endings", samples);
  host_rewards_ = own.pinned<float>("rewards", samples);
  host_endings_ = own.pinned<Ending>("endings", samples);
  if (!settings.normalize_rewards) return;
  const MemoryScope normalizer = memory.within("normalizers/returns");
  return_moments_.emplace(normalizer, 1);
  discounted_returns_ = normalizer.saved_host<double>("discounted", StateScope::kSharded, {slots_});
}

void Rollout::collect(Device& acting, Device& learning, Index first_step) {
  players_.collect(acting, first_step, [&](Range slots, Index step) { note_rewards(slots, step); });
  learning.upload(rewards_, host_rewards_);
  learning.upload(endings_, host_endings_);
  if (!on_host_) return;
  learning.upload(kept_.observations, host_view(on_host_->observations));
  for (const auto array : {&Trajectory::actions, &Trajectory::log_probabilities, &Trajectory::values,
                           &Trajectory::final_values, &Trajectory::slice_states})
    learning.upload(kept_.*array, host_view(*on_host_.*array));
}

void Rollout::note_rewards(Range slots, Index step) {
  const StepBuffers& outcome = envs_.buffers();
  for (Index slot = slots.first; slot < slots.end(); ++slot) {
    const Ending ending = envs_.ending(slot);
    host_endings_[step * slots_ + slot] = ending;
    const float reward = settings_.clip_rewards ? clamped(outcome.rewards[slot], -1, 1) : outcome.rewards[slot];
    host_rewards_[step * slots_ + slot] = reward;
    if (!return_moments_) continue;
    double& discounted = discounted_returns_[slot];
    discounted = discounted * settings_.gamma + reward;
    return_moments_->add(0, discounted);
    if (ending != Ending::kNone) discounted = 0;
  }
  if (return_moments_) return_moments_->count_samples(slots.count);
}

void Rollout::estimate(Device& device, const Group& world) {
  if (!players_.gives_values()) policy_.act(device, kept_.observations, {.values = kept_.values});
  if (return_moments_) all_reduce_moments(*return_moments_, world, "a reward");
  device.launch(EstimateAdvantages{
      .advantages = advantages_,
      .rewards = rewards_,
      .endings = endings_,
      .values = kept_.values,
      .final_values = kept_.final_values,
      .slots = slots_,
      .gamma = static_cast<float>(settings_.gamma),
      .lambda = static_cast<float>(settings_.gae_lambda),
      .reward_scale = return_moments_ ? static_cast<float>(return_moments_->inverse_deviation(0)) : 1,
      .reward_clip = return_moments_ ? kRewardClip : std::numeric_limits<float>::infinity()});
}

void Rollout::warm_up(Device& acting, Device& learning, GraphCapturer& capturer) {
  players_.warm_up(acting, capturer);
  const std::span<const std::byte> seen = envs_.buffers().observations;
  for (Index step = 0; step < settings_.steps; ++step)
    learning.upload(kept_.observations.subspan(step * std::ssize(seen), std::ssize(seen)), seen);
  learning.launch(Fill{kept_.values, 0});
  learning.launch(Fill{advantages_, 1});
}

}  // namespace lockstep
