#include "algorithms/off_policy/ddpg/noisy_actors.hpp"

#include <algorithm>

namespace lockstep {

NoisyActors::NoisyActors(const ActingSide& side, const DdpgSettings& settings, std::uint64_t seed)
    : settings_(settings),
      policy_(side.policy),
      envs_(side.envs),
      seed_(seed),
      observations_(side.memory.device<std::byte>("actors/observations", {std::ssize(envs_.buffers().observations)})),
      actions_(side.memory.device<float>("actors/actions", {std::ssize(envs_.buffers().actions)})),
      unit_actions_(side.memory.host<float>("actors/unit_actions", {actions_.size()})),
      returns_(
          side.memory.saved_host<double>("actors/discounted_return", StateScope::kSharded, {envs_.slots().count, 2})),
      records_(side.can_capture()) {}

void NoisyActors::act(Device& device, Range slots) const {
  device.upload(envs_.of_slots(observations_, slots), envs_.of_slots(envs_.buffers().observations, slots));
  policy_.act(device, envs_.of_slots(observations_, slots), {envs_.of_slots(actions_, slots)});
  device.download(envs_.of_slots(envs_.buffers().actions, slots), envs_.of_slots(actions_, slots));
}

void NoisyActors::warm_up(Device& device, GraphCapturer& capturer) {
  const Network::FrozenWeights frozen(policy_.network(), device);
  for (Index group = 0; group < envs_.groups(); ++group) {
    const Range slots = envs_.group(group);
    const auto work = [&] { act(device, slots); };
    records_ ? capturer.warm_up(
                   device, graphs_.at(group),
                   {"an acting step", work, {}, std::as_writable_bytes(envs_.of_slots(envs_.buffers().actions, slots))})
             : work();
  }
  device.synchronize();
}

void NoisyActors::explore(Index slot, Index step) {
  Random random(seed_, Purpose::kActions, envs_.slots().first + slot, step);
  const bool at_random = random.uniform() < settings_.random_actions;
  const std::span<float> action = envs_.of_slot(envs_.buffers().actions, slot);
  const std::span<float> unit = envs_.of_slot(unit_actions_, slot);
  for (std::size_t i = 0; i < action.size(); ++i) {
    const ActionRange range = policy_.ranges()[i];
    const float chosen = range.half > 0 ? (action[i] - range.middle) / range.half : 0;
    unit[i] = clamped(
        at_random ? 2 * random.uniform() - 1 : chosen + static_cast<float>(settings_.noise) * random.normal(), -1, 1);
    action[i] = range.middle + range.half * unit[i];
  }
}

void NoisyActors::note(Index slot) {
  const double reward = envs_.buffers().rewards[slot];
  double& sum = returns_[2 * slot];
  double& discount = returns_[2 * slot + 1];
  sum += discount * reward;
  discount *= settings_.gamma;
  seen_.negated_min_reward = std::max(seen_.negated_min_reward, -reward);
  seen_.max_reward = std::max(seen_.max_reward, reward);
  constexpr double kSpent = 0.01;
  if (!envs_.done(slot) && discount > kSpent) return;
  seen_.negated_min_return = std::max(seen_.negated_min_return, -sum);
  seen_.max_return = std::max(seen_.max_return, sum);
  // An endless episode gives a return from here on too.
  sum = 0;
  discount = 1;
}

void NoisyActors::take(Range slots, Index step, StepReplay& replay, float weight) {
  const StepBuffers& buffers = envs_.buffers();
  envs_.note_greedy(slots);
  for (Index slot = slots.first; slot < slots.end(); ++slot) {
    if (envs_.is_starting(slot)) std::ranges::copy(std::array{0.0, 1.0}, &returns_[2 * slot]);
    if (envs_.is_starting(slot) || !replay.is_in_episode(slot)) {
      replay.begin(slot, envs_.of_slot(buffers.observations, slot), {&weight, 1});
    }
    explore(slot, step);
  }
  envs_.step(slots);
  for (Index slot = slots.first; slot < slots.end(); ++slot) {
    replay.add(slot, envs_.of_slot(unit_actions_, slot), buffers.rewards.subspan(slot, 1), envs_.outcome(slot),
               envs_.ending(slot), {&weight, 1});
    note(slot);
  }
}

NoisyActors::Extremes NoisyActors::collect(Device& device, StepReplay& replay, Index first_step, float weight) {
  const Network::FrozenWeights frozen(policy_.network(), device);
  envs_.play(
      device, settings_.rollout_steps,
      [&](Index group, Index /*step*/) { graphs_.at(group).run(device, [&] { act(device, envs_.group(group)); }); },
      [&](Index group, Index step) { take(envs_.group(group), first_step + step, replay, weight); });
  return std::exchange(seen_, {});
}

}  // namespace lockstep
