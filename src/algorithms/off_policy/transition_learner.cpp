#include "algorithms/off_policy/transition_learner.hpp"

#include <algorithm>

#include "rollout/normalizers.hpp"

namespace lockstep {

TransitionLearner::TransitionLearner(const LearnerContext& context, const TransitionLearnerSettings& settings)
    : settings_(settings.off_policy),
      policy_(context.policy),
      collector_(context.collector),
      envs_(collector_.envs()),
      replay_(declare_replay(context, settings.transitions)) {
  metrics_.reserve(16);  // so that learning does not allocate
}

TransitionReplay& TransitionLearner::declare_replay(const LearnerContext& context,
                                                    const TransitionSettings& transitions) {
  const TransitionReplaySpec spec{.env_spec = envs_.env_spec(),
                                  .replay = settings_.replay,
                                  .transitions = transitions,
                                  .slots = envs_.slots(),
                                  .updates = settings_.updates,
                                  .gamma = settings_.gamma,
                                  .seed = context.seed,
                                  .pads_batches = trains_on_gpu(policy_.network())};
  const Trajectory& kept = collector_.trajectory();
  if (kept.observations.empty()) return on_host_.emplace(context.memory, spec, envs_.environment(), policy_.loader());
  const RolloutSteps rollout{.steps = settings_.rollout_steps,
                             .slots = envs_.slots().count,
                             .record_bytes = envs_.record_bytes(),
                             .observations = kept.observations,
                             .final_observations = kept.final_observations,
                             .actions = kept.actions,
                             .rewards = kept.rewards.device,
                             .endings = kept.endings.device};
  return on_device_.emplace(context.memory, spec, rollout, policy_.description(), policy_.loader());
}

Index TransitionLearner::add_loss(std::vector<TrainState*> stepped) {
  TargetSchedule targets{{}, static_cast<float>(settings_.target_rate), settings_.target_every, batch().batches};
  for (const TrainState* state : stepped) {
    if (!state->target.empty()) targets.networks.push_back(state);
  }
  losses_.push_back({add_optimizer_step(std::move(stepped), std::move(targets))});
  return std::ssize(losses_) - 1;
}

Records TransitionLearner::load(Device& device, DeviceSpan<const std::byte> observations, Range rows) const {
  const Records records = batch().records_of(observations, rows);
  policy_.loader().load(device, records, policy_.network());
  return records;
}

void TransitionLearner::before_rollout() {
  if (on_host_) on_host_->begin_rollout();
}

void TransitionLearner::before_step(Device& /*device*/, Range slots, Index /*step*/) {
  if (!on_host_) return;
  for (Index slot = slots.first; slot < slots.end(); ++slot)
    on_host_->before_step(slot, envs_.of_slot(envs_.buffers().observations, slot), envs_.is_starting(slot));
}

void TransitionLearner::after_step(Range slots) {
  if (!on_host_) return;
  for (Index slot = slots.first; slot < slots.end(); ++slot) {
    const float reward = clamped(envs_.buffers().rewards[slot], -settings_.reward_clip, settings_.reward_clip);
    on_host_->after_step(slot, envs_.of_slot(collector_.actions(), slot), reward, envs_.next_observation(slot),
                         envs_.ending(slot));
  }
}

void TransitionLearner::after_rollout(const Runtime& runtime, const Position& position) {
  contents_ = replay_.finish_rollout(runtime.device, position.iteration);
  update_observation_normalizer(policy_, runtime.device, runtime.world);
}

UpdateStats TransitionLearner::learn(const Runtime& runtime, const Position& position) {
  after_rollout(runtime, position);
  const ReplayFill fill = all_reduce_fill(runtime.world, settings_.replay, envs_.slots(), contents_.items,
                                          contents_.rows_written, contents_.is_shortened);
  if (fill.is_shortened && warning().empty()) warn(fill.describe_shortening(settings_.replay));
  metrics_.assign(1, {"replay_items", fill.items});
  if (!fill.is_warm) return {0, metrics_, warning()};

  Device& device = runtime.device;
  begin_updates(device, settings_.learning_rate.share_at(position));
  replay_.begin_updates(device, settings_.replay.importance_exponent_at(position.remaining));
  metrics_.push_back({"learning_rate", settings_.learning_rate.at(position)});
  const Index kinds = std::ssize(kinds_);
  const Index first = replay_.batches();
  if (all_updates_.is_captured() && first % kinds == 0) {
    all_updates_.run(
        device, [&] { update_every_kind(runtime); }, settings_.updates / kinds);
  } else {
    for (Index number = first; number < first + settings_.updates; ++number) update(runtime, number % kinds);
  }
  download_outcomes(device);
  replay_.finish_updates(device, runtime.world);
  check_outcomes();
  const Index updates = add_metrics(metrics_);
  return {updates, metrics_, warning()};
}

void TransitionLearner::update_every_kind(const Runtime& runtime) {
  for (Index kind = 0; kind < std::ssize(kinds_); ++kind) update(runtime, kind);
}

void TransitionLearner::update(const Runtime& runtime, Index kind) {
  replay_.draw(runtime.device, runtime.world, runtime.reducer);
  kinds_[kind].whole.run(runtime.device, [&] { learn_from_batch(runtime, kind); });
  replay_.set_priorities(runtime.device);
}

void TransitionLearner::learn_from_batch(const Runtime& runtime, Index kind) {
  for (const Index loss : kinds_[kind].losses) {
    losses_[loss].gradients.run(runtime.device, [&] { queue_gradients(runtime.device, loss, batch().rows); });
    apply_gradients(runtime, losses_[loss].step);
  }
}

void TransitionLearner::queue_gradients(Device& device, Index loss, Index rows) {
  for (const TrainState* state : losses_[loss].step.networks()) state->backward.start_gradient(device);
  const Index max_rows = policy_.network().max_rows();
  for (Index first = 0; first < rows; first += max_rows)
    add_gradients(device, {first, std::min(max_rows, rows - first)}, loss);
}

// With values from which a gradient is not zero, and a number at which the targets are due.
void TransitionLearner::make_up_batch(Device& device) {
  device.launch(Fill{batch().bytes.as<float>(), 1});
  device.launch(Fill{batch().batches.as<float>(), 0});
}

void TransitionLearner::warm_up(const Runtime& runtime, GraphCapturer& /*capturer*/) {
  prepare_made_up_updates(runtime.device);
  begin_updates(runtime.device, 1, Halt::kWarmUp);
  make_up_batch(runtime.device);
  const Index min_rows = settings_.replay.min_draws(envs_.slots().count);
  // An uneven share is rounded up or down.
  if (min_rows < batch().rows && !replay_.spec().pads_batches) {
    for (Index loss = 0; loss < std::ssize(losses_); ++loss) queue_gradients(runtime.device, loss, min_rows);
  }
  for (Index kind = 0; kind < std::ssize(kinds_); ++kind) learn_from_batch(runtime, kind);
  runtime.device.synchronize();
}

void TransitionLearner::capture_updates(const Runtime& runtime, GraphCapturer& capturer) {
  std::array micro_batches = {static_cast<double>(divide_up(batch().rows, policy_.network().max_rows()))};
  runtime.world.all_reduce_max(micro_batches);
  if (micro_batches[0] > CapturedGraph::kMaxChunks) return;
  prepare_made_up_updates(runtime.device);
  if (!runtime.reducer.can_be_captured()) {
    for (Index loss = 0; loss < std::ssize(losses_); ++loss) capture_gradients(runtime, capturer, loss);
  } else if (on_device_ && settings_.updates % std::ssize(kinds_) == 0) {
    capture_all_updates(runtime, capturer);
  } else {
    for (Index kind = 0; kind < std::ssize(kinds_); ++kind) {
      capturer.warm_up(runtime.device, kinds_[kind].whole,
                       trial_on_made_up_batch(runtime.device, [&] { learn_from_batch(runtime, kind); }));
    }
  }
}

void TransitionLearner::capture_all_updates(const Runtime& runtime, GraphCapturer& capturer) {
  GraphCapturer::Trial trial = trial_of_updates(
      runtime.device, [&] { update_every_kind(runtime); }, settings_.updates / std::ssize(kinds_));
  trial.results.insert(trial.results.end(), {batch().bytes, on_device_->total_weight().as<std::byte>()});
  trial.prepare = [&, prepare_networks = trial.prepare] {
    prepare_networks();
    on_device_->fill_for_trial(runtime.device);
  };
  capturer.warm_up(runtime.device, all_updates_, trial);
}

GraphCapturer::Trial TransitionLearner::trial_on_made_up_batch(Device& device, std::function<void()> work) {
  GraphCapturer::Trial trial = trial_of_updates(device, std::move(work), 1);
  trial.name = "an update";
  trial.results.push_back(replay_.new_priorities().as<std::byte>());
  trial.prepare = [this, &device, prepare_networks = trial.prepare] {
    prepare_networks();
    make_up_batch(device);
    // Not every loss writes priorities, and no gradient writes the gaps between its tensors.
    device.launch(Fill{replay_.new_priorities(), 0});
    for (const TrainState& state : networks()) state.backward.zero_gradient(device);
  };
  return trial;
}

void TransitionLearner::capture_gradients(const Runtime& runtime, GraphCapturer& capturer, Index loss) {
  Device& device = runtime.device;
  GraphCapturer::Trial trial = trial_on_made_up_batch(device, [&] { queue_gradients(device, loss, batch().rows); });
  trial.name = "the gradient";
  trial.all_reduces = false;
  for (const TrainState* state : losses_[loss].step.networks())
    trial.results.push_back(state->backward.totals().as<std::byte>());
  runtime.world.run_or_fail_all([&] { capturer.warm_up(device, losses_[loss].gradients, trial); });
}

}  // namespace lockstep
