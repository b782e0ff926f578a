#include "algorithms/off_policy/transition_learner.hpp"

#include <algorithm>

#include "rollout/normalizers.hpp"

namespace lockstep {

TransitionLearner::TransitionLearner(const LearnerContext& context, const OffPolicySettings& settings,
                                     const TransitionSettings& transitions)
    : OffPolicyLearner(context, settings),
      settings_(settings),
      policy_(context.policy),
      collector_(context.collector),
      envs_(collector_.envs()),
      seed_(context.seed),
      replay_(context.memory.within("replay"), envs_.env_spec(), envs_.slots().count, settings.replay.per_slot(),
              {.after = transitions.n_step}),
      batch_(context.memory.within("batch"), envs_.spaces(), settings.replay.max_draws(envs_.slots().count)) {
  const MemoryScope batch = context.memory.within("batch");
  const Index draws = std::ssize(batch_.windows);
  if (transitions.relabel != Relabel::kNone) {
    const bool endings = transitions.relabel_endings && envs_.env_spec().has_goal_endings();
    hindsight_.emplace(batch, envs_.spaces(), draws, transitions.relabel, transitions.relabel_share, endings);
    if (transitions.check_goals) goal_check_.emplace(batch.within("check"), envs_.env_spec(), draws, endings);
  }
  new_draws_ = batch.host<ReplaySampler::Draw>("new", {draws});
  first_new_rows_ = batch.host<Index>("first_new_rows", {replay_.slots()});
  new_priorities_ = {batch, "priorities", {draws}};
  context.memory.save("extremes/most_priority", max_priority_);
}

void TransitionLearner::add_update(std::vector<TrainState*> stepped) {
  kinds_.push_back({add_optimizer_step(std::move(stepped))});
}

Records TransitionLearner::records_of(const Staged<std::byte>& all, Range rows) const {
  return {all.device.from(rows.first * batch_.record_bytes), batch_.record_bytes, rows.count};
}

void TransitionLearner::before_rollout() {
  for (Index slot = 0; slot < replay_.slots(); ++slot) first_new_rows_[slot] = replay_.first_incomplete(slot);
  new_weight_ = sampler().weight_of(max_priority_);
}

void TransitionLearner::before_step(Device& /*device*/, Range slots, Index /*step*/) {
  for (Index slot = slots.first; slot < slots.end(); ++slot) {
    if (envs_.is_starting(slot) || !replay_.is_in_episode(slot))
      replay_.begin(slot, envs_.of_slot(envs_.buffers().observations, slot), {&new_weight_, 1});
  }
}

void TransitionLearner::after_step(Range slots) {
  for (Index slot = slots.first; slot < slots.end(); ++slot) {
    replay_.add(slot, envs_.of_slot(collector_.actions(), slot), envs_.of_slot(envs_.buffers().rewards, slot),
                envs_.next_observation(slot), envs_.ending(slot), {&new_weight_, 1});
  }
}

void TransitionLearner::after_rollout(const Runtime& runtime, const Position& position) {
  if (settings_.normalize_observations || hindsight_) {
    Random random(seed_, Purpose::kNewTransitions, envs_.slots().first, position.iteration);
    Index count = 0;
    for (Index slot = 0; slot < replay_.slots(); ++slot) {
      const Index end = replay_.first_incomplete(slot);
      for (Index row = std::max(first_new_rows_[slot], replay_.oldest(slot)); row < end; ++row) {
        if (replay_.tree()[replay_.item(slot, row)] > 0) new_draws_[count++] = {replay_.item(slot, row)};
        if (count == std::ssize(new_draws_)) observe_new_transitions(std::exchange(count, 0), random);
      }
    }
    observe_new_transitions(count, random);
  }
  update_observation_normalizer(policy_, runtime.device, runtime.world);
}

// They are relabelled first, so that the normaliser sees what is learned from.
void TransitionLearner::observe_new_transitions(Index count, Random& random) {
  batch_.gather(replay_, new_draws_.first(count), settings_.gamma);
  if (goal_check_) goal_check_->compare(batch_, envs_.environment());
  if (hindsight_) {
    hindsight_->relabel(batch_, replay_, envs_.environment(), random);
    observe_relabelled(batch_);
  }
  policy_.loader().observe(batch_.observations.host.first(batch_.rows * batch_.record_bytes));
}

void TransitionLearner::update(const Runtime& runtime, std::span<const ReplaySampler::Draw> draws) {
  Device& device = runtime.device;
  batch_.gather(replay_, draws, settings_.gamma);
  if (hindsight_) hindsight_->relabel(batch_, replay_, envs_.environment(), sampler().random());
  batch_.upload(device);
  device.synchronize();  // so that the next batch can be gathered while the device works on this one
  learn_from_batch(runtime, (sampler().batches() - 1) % std::ssize(kinds_));
  if (!sampler().is_prioritized()) return;

  new_priorities_.download(device, batch_.rows);
  device.synchronize();
  for (Index row = 0; row < batch_.rows; ++row) {
    replay_.tree().set(draws[row].item, sampler().weight_of(new_priorities_.host[row]));
    max_priority_ = std::max<double>(max_priority_, new_priorities_.host[row]);
  }
}

Index TransitionLearner::summarize(const Runtime& runtime, std::vector<Metric>& metrics) {
  if (sampler().is_prioritized()) runtime.world.all_reduce_max({&max_priority_, 1});
  return add_metrics(runtime.device, metrics);
}

CapturedGraph& TransitionLearner::gradient_graph(Index kind) {
  return kinds_[kind].gradients.at(std::ssize(batch_.windows) - batch_.rows);
}

// Every gradient is computed before any is applied.
void TransitionLearner::learn_from_batch(const Runtime& runtime, Index kind) {
  if (batch_.rows > 0 && gradient_graph(kind).is_captured()) {  // a rank may have drawn nothing
    gradient_graph(kind).launch(runtime.device);
  } else {
    queue_gradients(runtime.device, kind);
  }
  apply_gradients(runtime, kinds_[kind].step);
}

void TransitionLearner::queue_gradients(Device& device, Index kind) {
  for (const TrainState* state : kinds_[kind].step.networks()) state->backward.zero_gradient(device);
  const Index max_rows = policy_.network().max_rows();
  for (Index first = 0; first < batch_.rows; first += max_rows)
    add_gradients(device, {first, std::min(max_rows, batch_.rows - first)}, kind);
}

void TransitionLearner::warm_up(const Runtime& runtime, GraphCapturer& capturer) {
  begin_updates(runtime.device, Halt::kWarmUp);
  fill_warm_up_batch(runtime.device);
  for (Index kind = 0; kind < std::ssize(kinds_); ++kind) {
    warm_up_gradients(runtime.device, capturer, kind);
    learn_from_batch(runtime, kind);
  }
  runtime.device.synchronize();
}

// With values from which a gradient is not zero.
void TransitionLearner::fill_warm_up_batch(Device& device) {
  batch_.rows = std::ssize(batch_.windows);
  for (Index row = 0; row < batch_.rows; ++row) {
    const std::span<const std::byte> record = envs_.of_slot(envs_.buffers().observations, row % envs_.slots().count);
    std::ranges::copy(record, batch_.record(batch_.observations, row).begin());
    std::ranges::copy(record, batch_.record(batch_.next_observations, row).begin());
    batch_.td_targets.host[row] = {.reward = 1, .discount = 1};
  }
  batch_.upload(device);
}

// At each size that this rank's part of a batch can have, ending with the largest.
void TransitionLearner::warm_up_gradients(Device& device, GraphCapturer& capturer, Index kind) {
  const Index min_rows = std::max<Index>(settings_.replay.min_draws(envs_.slots().count), 1);
  const Index max_rows = std::ssize(batch_.windows);
  const Index chunks = (max_rows - min_rows + 1) * divide_up(max_rows, policy_.network().max_rows());
  GraphCapturer::Trial trial{"the gradient", [&] { queue_gradients(device, kind); }, {}};
  for (const TrainState* state : kinds_[kind].step.networks())
    trial.results.push_back(state->backward.totals().as<std::byte>());
  trial.results.push_back(new_priorities_.device.as<std::byte>());
  for (Index rows = min_rows; rows <= max_rows; ++rows) {
    batch_.rows = rows;
    if (capturer.is_enabled() && chunks <= CapturedGraph::kMaxChunks) {
      capturer.warm_up(device, gradient_graph(kind), trial);
    } else if (rows < max_rows) {  // the caller runs the largest
      trial.work();
    }
  }
}

}  // namespace lockstep
