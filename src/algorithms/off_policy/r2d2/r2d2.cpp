#include "algorithms/off_policy/r2d2/r2d2.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

#include "algorithms/off_policy/r2d2/packed_gradient.hpp"
#include "algorithms/off_policy/r2d2/padded_gradient.hpp"
#include "rollout/normalizers.hpp"

namespace lockstep {
namespace {

std::unique_ptr<SequenceReplay> make_replay(const MemoryScope& memory, const R2d2Settings& settings,
                                            const VectorEnv& envs, Index state_width) {
  const Index slots = envs.slots().count;
  if (envs.env_spec().episode_codec() != nullptr)
    return make_episode_replay(memory, envs.env_spec(), slots, settings.off_policy.replay.per_slot(),
                               settings.sequences);
  return make_fixed_length_replay(memory, envs.env_spec(), slots, settings.off_policy.replay.per_slot(),
                                  settings.sequences, state_width, settings.off_policy.replay.compressed_bytes);
}

std::unique_ptr<SequenceGradient> make_gradient(const LearnerContext& context, const R2d2Settings& settings,
                                                const TrainState& state, const SequenceReplay& replay) {
  const std::optional<bool> cudnn_lstms = state.network.limits().paths.cudnn_lstms;  // empty on a CPU
  if (cudnn_lstms.has_value() && (!*cudnn_lstms || state.network.graph().state_width() == 0))
    return std::make_unique<PaddedGradient>(context, settings, state, replay);
  return std::make_unique<PackedGradient>(context, settings, state, replay);
}

// As in Ape-X (Horgan et al., 2018): one of 80 values between epsilon and epsilon^(1 + exponent).
float draw_epsilon(const R2d2Settings& settings, Index step, Random& random) {
  constexpr Index kLevels = 80;
  constexpr double kNegligible = 1e-6;
  const double level = static_cast<double>(random.below(kLevels)) / (kLevels - 1);
  const double epsilon = std::pow(settings.epsilon.at(step), 1 + settings.epsilon_exponent * level);
  return epsilon < kNegligible ? 0 : static_cast<float>(epsilon);
}

}  // namespace

R2d2::R2d2(const LearnerContext& context, const R2d2Settings& settings)
    : OffPolicyLearner(context, settings.off_policy),
      settings_(settings),
      policy_(context.policy),
      collector_(context.collector),
      seed_(context.seed),
      q_network_(add_network(context.memory, "", policy_.network(), settings.off_policy.optimizer, Target::kKept)),
      optimizer_step_(add_optimizer_step({&q_network_})),
      replay_(make_replay(context.memory.within("replay"), settings, collector_.envs(),
                          policy_.description().graph.state_width())),
      writer_(context.memory, settings, collector_, *replay_, sampler()),
      gradient_(make_gradient(context, settings, q_network_, *replay_)),
      sequences_(context.memory.host<DrawnSequence>(
          "batch/sequences", {settings.off_policy.replay.max_draws(collector_.envs().slots().count)})) {}

// The replay itself is always on the host. device.replay says where its encoded episodes are expanded.
void R2d2::report_paths(GpuPaths& paths) const {
  if (collector_.envs().env_spec().episode_codec() != nullptr) paths.device_replay = gradient_->expands_on_device();
}

void R2d2::resume() {
  OffPolicyLearner::resume();
  if (gradient_->expands_on_device()) replay_->check_encoded();
}

// Each player keeps its epsilon for an episode.
void R2d2::before_act(Device& device, Range slots, Index step) {
  writer_.before_act(device, slots);
  const VectorEnv& envs = collector_.envs();
  for (Index slot = slots.first; slot < slots.end(); ++slot) {
    if (!envs.is_starting(slot)) continue;
    Random random(seed_, Purpose::kExplorationRates, envs.slots().first + slot, step);
    for (float& epsilon : envs.of_slot(collector_.epsilons(), slot)) epsilon = draw_epsilon(settings_, step, random);
  }
}

// The Simplified Action Decoder shows a player's greedy action to the others.
void R2d2::before_step(Device& /*device*/, Range slots, Index /*step*/) {
  writer_.before_step(slots);
  const VectorEnv& envs = collector_.envs();
  const Index players = envs.spaces().players;
  for (Index row = slots.first * players; row < slots.end() * players; ++row)
    envs.buffers().greedy_actions[row] = collector_.head_outputs()[row * kQOutputWidth + kGreedyActionColumn];
}

void R2d2::warm_up(const Runtime& runtime, GraphCapturer& capturer) {
  const VectorEnv& envs = collector_.envs();
  begin_updates(runtime.device, 1, Halt::kWarmUp);
  gradient_->warm_up(runtime, capturer, envs.buffers().observations.first(envs.spaces().record_bytes()));
  apply_gradients(runtime, optimizer_step_);
  runtime.device.synchronize();
}

void R2d2::after_rollout(const Runtime& runtime, const Position& /*position*/) {
  update_observation_normalizer(policy_, runtime.device, runtime.world);
  updates_left_ = settings_.off_policy.updates;
}

void R2d2::sort_batch(std::span<const ReplaySampler::Draw> draws) {
  drawn_ = std::ssize(draws);
  std::ranges::transform(draws, sequences_.begin(), [&](const ReplaySampler::Draw& draw) {
    return DrawnSequence{draw, replay_->info(draw.item)};
  });
  std::ranges::sort(sequences_.first(drawn_), {},
                    [](const DrawnSequence& one) { return std::pair(-one.info.observations(), one.draw.item); });
}

void R2d2::update(const Runtime& runtime, std::span<const ReplaySampler::Draw> draws) {
  Device& device = runtime.device;
  sort_batch(draws);
  if (draws.empty()) q_network_.backward.zero_gradient(device);
  for (Index done = 0; done < drawn_; done += std::ssize(chunk_)) {
    if (done > 0) {
      device.synchronize();
      update_priorities();
    }
    chunk_ = batch().subspan(done, gradient_->queue_chunk(device, batch().subspan(done), done == 0));
  }
  // The next draw needs the priorities, and the host sets them while the optimiser steps. After the last update they
  // can share the wait in summarize().
  const bool draws_again = --updates_left_ > 0;
  if (draws_again) device.synchronize();
  apply_gradients(runtime, optimizer_step_);
  if (draws_again) update_priorities();
}

void R2d2::update_priorities() {
  for (Index number = 0; const auto& [draw, info] : std::exchange(chunk_, {})) {
    const ErrorSummary errors = gradient_->errors_of(number++);
    const double priority = settings_.priority(errors.largest, errors.sum / static_cast<double>(info.learned));
    replay_->tree().set(draw.item, sampler().weight_of(priority));
  }
}

Index R2d2::summarize(const Runtime& runtime, std::vector<Metric>& metrics) {
  const UpdateControl& outcome = finish_updates(runtime.device, q_network_);
  update_priorities();
  metrics.insert(metrics.end(), {{"value_loss", outcome.mean(kLossStat)},
                                 {"mean_q", outcome.stat_mean_sums[kQStat] / outcome.stat_mean_sums[kStepCountStat]},
                                 {"gradient_norm", outcome.mean_gradient_norm()}});
  if (settings_.label_entry >= 0) metrics.push_back({"label_loss", outcome.mean(kLabelLossStat)});
  return outcome.applied;
}

}  // namespace lockstep
