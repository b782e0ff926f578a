#include "replay/host_transition_replay.hpp"

#include <algorithm>

namespace lockstep {
namespace {

// How many batches the host may gather before it waits for a GPU. With priorities a draw needs the last update's
// result.
Index batches_ahead(const TransitionReplaySpec& spec) {
  constexpr Bytes kStagingBytes = 4 * kMiB;
  if (!spec.pads_batches || spec.is_prioritized()) return 1;
  const Spaces& spaces = spec.env_spec.spaces();
  const Bytes row = 2 * spaces.record_bytes() + spaces.action_width() * Bytes{sizeof(float)} + Bytes{sizeof(TdTarget)};
  return std::min(std::max<Index>(kStagingBytes / (row * spec.max_rows()), 2), spec.updates);
}

}  // namespace

HostTransitionReplay::HostTransitionReplay(const MemoryScope& memory, const TransitionReplaySpec& spec,
                                           Environment& environment, ObservationLoader& loader)
    : TransitionReplay(memory, spec),
      environment_(environment),
      loader_(loader),
      sampler_(memory, spec.replay, spec.slots, spec.seed),
      steps_(memory.within("replay"), spec.env_spec, spec.slots.count, spec.replay.per_slot(),
             {.after = spec.transitions.n_step}, spec.replay.compressed_bytes),
      batch_(memory.within("batch"), spec.env_spec.spaces(), spec.max_rows(), batches_ahead(spec)) {
  const MemoryScope batch = memory.within("batch");
  if (spec.relabels()) {
    const TransitionSettings& transitions = spec.transitions;
    const bool endings = transitions.relabel_endings && spec.env_spec.has_goal_endings();
    hindsight_.emplace(batch, spec.env_spec.spaces(), spec.max_rows(), transitions.relabel, transitions.relabel_share,
                       endings);
    if (transitions.check_goals) goal_check_.emplace(batch.within("check"), spec.env_spec, spec.max_rows(), endings);
  }
  new_draws_ = batch.host<ReplaySampler::Draw>("new", {spec.max_rows()});
  first_new_rows_ = batch.host<Index>("first_new_rows", {spec.slots.count});
}

void HostTransitionReplay::begin_rollout() {
  for (Index slot = 0; slot < steps_.slots(); ++slot) first_new_rows_[slot] = steps_.first_incomplete(slot);
  rollout_weight_ = new_weight();
}

void HostTransitionReplay::before_step(Index slot, std::span<const std::byte> observation, bool is_starting) {
  if (is_starting || !steps_.is_in_episode(slot)) steps_.begin(slot, observation, {&rollout_weight_, 1});
}

void HostTransitionReplay::after_step(Index slot, std::span<const float> action, float reward,
                                      std::span<const std::byte> next, Ending ending) {
  steps_.add(slot, action, {&reward, 1}, next, ending, {&rollout_weight_, 1});
}

TransitionReplay::Contents HostTransitionReplay::finish_rollout(Device& /*device*/, Index iteration) {
  Contents contents{steps_.tree().count(), steps_.rows_written()};
  contents.is_shortened = steps_.is_shortened();
  if (loader_.moments() == nullptr && !hindsight_) return contents;
  Random random(spec().seed, Purpose::kNewTransitions, spec().slots.first, iteration);
  Index count = 0;
  for (Index slot = 0; slot < steps_.slots(); ++slot) {
    const Index end = steps_.first_incomplete(slot);
    for (Index row = std::max(first_new_rows_[slot], steps_.oldest(slot)); row < end; ++row) {
      if (steps_.tree()[steps_.item(slot, row)] > 0) new_draws_[count++] = {steps_.item(slot, row)};
      if (count == std::ssize(new_draws_)) observe_new_transitions(std::exchange(count, 0), random, contents);
    }
  }
  observe_new_transitions(count, random, contents);
  return contents;
}

void HostTransitionReplay::observe_new_transitions(Index count, Random& random, Contents& contents) {
  batch_.gather(steps_, new_draws_.first(count), spec().gamma);
  if (goal_check_) goal_check_->compare(batch_, environment_);
  if (hindsight_) {
    hindsight_->relabel(batch_, steps_, environment_, random);
    for (const TdTarget& target : batch_.td_targets.first(count)) {
      contents.min_relabelled_reward = std::min(contents.min_relabelled_reward, target.reward);
      contents.max_relabelled_reward = std::max(contents.max_relabelled_reward, target.reward);
    }
  }
  loader_.observe(batch_.observations.first(count * batch_.device.record_bytes));
}

void HostTransitionReplay::begin_updates(Device& /*device*/, double importance_exponent) {
  updates_drawn_ = 0;
  sampler_.set_importance_exponent(importance_exponent);
}

void HostTransitionReplay::draw(Device& device, const Group& world, Reducer& /*reducer*/) {
  draws_ = sampler_.draw(world, steps_.tree());
  batch_.use_buffer(updates_drawn_++ % batch_.buffers());
  batch_.gather(steps_, draws_, spec().gamma);
  if (hindsight_) hindsight_->relabel(batch_, steps_, environment_, sampler_.random());
  batch_.upload(device, sampler_.batches(), spec().pads_batches);
  // Before this batch's update is queued, so that the device has work while the next batch is gathered.
  const bool is_out_of_buffers = updates_drawn_ % batch_.buffers() == 0 && updates_drawn_ < spec().updates;
  if (is_out_of_buffers && !spec().is_prioritized()) device.synchronize();
}

void HostTransitionReplay::set_priorities(Device& device) {
  if (!spec().is_prioritized()) return;
  staged_priorities().download(device, batch_.rows);
  device.synchronize();
  for (Index row = 0; row < batch_.rows; ++row) {
    const float priority = staged_priorities().host[row];
    steps_.tree().set(draws_[row].item, sampler_.weight_of(priority));
    max_priority() = std::max<double>(max_priority(), priority);
  }
}

std::vector<StepWindow> HostTransitionReplay::drawn_windows(Device& /*device*/) const {
  return {batch_.windows.begin(), batch_.windows.begin() + batch_.rows};
}

}  // namespace lockstep
