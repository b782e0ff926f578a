#include "algorithms/off_policy/r2d2/r2d2.hpp"

#include <algorithm>
#include <cmath>

#include "rollout/normalizers.hpp"

namespace lockstep {
namespace {

std::unique_ptr<SequenceReplay> make_replay(const MemoryScope& memory, const R2d2Settings& settings,
                                            const VectorEnv& envs, Index state_width) {
  const Index slots = envs.slots().count;
  if (envs.env_spec().episode_codec() != nullptr)
    return make_episode_replay(memory, envs.env_spec(), slots, settings.replay.per_slot(), settings.sequences);
  return make_fixed_length_replay(memory, envs.env_spec(), slots, settings.replay.per_slot(), settings.sequences,
                                  state_width);
}

}  // namespace

R2d2::R2d2(const MemoryScope& memory, R2d2Settings settings, Policy& policy, const ActingSide& side, std::uint64_t seed)
    : settings_(std::move(settings)),
      policy_(policy),
      train_state_(memory, policy.network(), settings_.optimizer),
      optimizer_step_({{&train_state_.optimizer, &train_state_.backward}}),
      explorers_(side, settings_, seed),
      replay_(make_replay(memory.within("replay"), settings_, side.envs, policy.description().graph.state_width())),
      sampler_(memory, settings_.replay, side.envs.slots(), seed),
      batch_(memory.within("batch"), side.envs.env_spec(), settings_.sequences,
             settings_.replay.max_draws(side.envs.slots().count), policy.network().max_rows(),
             policy.description().graph.state_width()) {
  const MemoryScope activations = memory.within("activations");
  const Index rows = policy.network().max_rows();
  values_ = activations.device<float>("action values", {rows, policy.description().action_outputs()});
  target_values_ = activations.device<float>("target values", {rows, policy.description().action_outputs()});
  row_stats_ = activations.device<float>("loss statistics", {rows, kLossStatsWidth});
  errors_ = {activations, "errors", {rows / settings_.sequences.team}};
}

void R2d2::warm_up(const Runtime& runtime, GraphCapturer& capturer) {
  Device& device = runtime.device;
  explorers_.warm_up(runtime.acting, capturer);
  train_state_.optimizer.begin(device, {.halt = Halt::kWarmUp});
  train_state_.backward.start(device);
  batch_.pack_blank();
  add_gradient(device);
  runtime.reducer.all_reduce_sum(train_state_.backward.totals());
  optimizer_step_.run(device);
  device.synchronize();
}

void R2d2::collect(const Runtime& runtime, const Position& position) {
  explorers_.collect(runtime.acting, *replay_, sampler_, position.iteration * settings_.rollout_steps);
}

UpdateStats R2d2::learn(const Runtime& runtime, const Position& /*position*/) {
  update_observation_normalizer(policy_, runtime.device, runtime.world);
  const bool warm = sampler_.is_warm(runtime.world, replay_->tree(), replay_->filled());
  metrics_[0] = {"replay_items", sampler_.job_items()};
  if (!warm) return {0, std::span(metrics_).first(1)};

  train_state_.optimizer.begin(runtime.device, {.learning_rate = static_cast<float>(settings_.learning_rate)});
  for (Index number = 0; number < settings_.updates; ++number) {
    update(runtime);
    if (sampler_.batches() % settings_.target_every == 0) train_state_.update_target(runtime.device, 1);
  }
  return summarize(train_state_.optimizer.outcome(runtime.device));
}

void R2d2::update(const Runtime& runtime) {
  Device& device = runtime.device;
  batch_.start(*replay_, sampler_.draw(runtime.world, replay_->tree()));
  train_state_.backward.start(device);
  while (batch_.pack_next(*replay_, settings_.gamma, settings_.reward_clip)) {
    add_gradient(device);
    errors_.download(device, batch_.time_steps());
    device.synchronize();
    reprioritize();
  }
  runtime.reducer.all_reduce_sum(train_state_.backward.totals());
  optimizer_step_.run(device);
}

// From the stored states, through the burn-in, to the values of every action at every step.
void R2d2::unroll(Device& device, DeviceSpan<const float> parameters, DeviceSpan<float> values) {
  const Network& network = policy_.network();
  const DeviceSpan<float> states = batch_.upload_states(device);
  for (Index step = 0; step < settings_.sequences.burn_in && batch_.burn_in_rows() > 0 && !states.empty(); ++step) {
    policy_.loader().load(device, batch_.burn_in_records(step), network);
    network.load_states(device, states, batch_.burn_in_rows());
    network.forward(device, {batch_.burn_in_rows(), {}, parameters, true});
    network.store_states(device, states, batch_.burn_in_rows());
  }
  policy_.loader().load(device, batch_.records(), network);
  network.load_states(device, states, std::ssize(batch_.lengths()), batch_.first_states());
  network.forward(device, {batch_.rows(), batch_.lengths(), parameters, true});
  write_action_values(device, policy_, batch_.records(), values);
}

void R2d2::add_gradient(Device& device) {
  const PolicyDescription& description = policy_.description();
  const Backward& backward = train_state_.backward;
  const Index rows = batch_.rows();
  const Index team = settings_.sequences.team;
  const DeviceSpan<float> row_stats = row_stats_.subspan(0, rows * kLossStatsWidth);
  batch_.upload(device);
  unroll(device, train_state_.target, target_values_);
  unroll(device, {}, values_);

  const TdErrors td{legal_actions(description.spaces, batch_.records()),
                    team,
                    batch_.time_step_list(),
                    batch_.actions(),
                    values_,
                    target_values_,
                    errors_.device};
  device.launch(td);
  device.launch(QLoss{td, std::ssize(batch_.chunk()), backward.output_gradient(description.action_layer, rows),
                      backward.output_gradient(description.value_layer, rows), row_stats});
  if (settings_.label_entry >= 0) {
    const ObservationEntry& labels = description.spaces.observations[settings_.label_entry];
    const Index layer = description.graph.size() - 1;
    device.launch(LabelLoss{.records = batch_.records(),
                            .offset = description.spaces.entry_offset(settings_.label_entry),
                            .labels = element_count(labels.shape),
                            .classes = labels.label_classes,
                            .team = team,
                            .weight = static_cast<float>(settings_.label_weight),
                            .time_steps = batch_.time_step_list(),
                            .logits = policy_.network().output(layer, rows),
                            .gradient = backward.output_gradient(layer, rows),
                            .row_stats = row_stats});
  }
  backward.add(device, {rows, batch_.lengths(), {}, true});
  backward.add_columns(device, backward.loss_stats(), row_stats);
}

void R2d2::reprioritize() {
  for (Index number = 0; const auto& [draw, info] : batch_.chunk()) {
    double largest = 0;
    double sum = 0;
    for (Index step = 0; step < info.learned; ++step) {
      const double error = std::abs(errors_.host[batch_.time_step_of(number, step)]);
      largest = std::max(largest, error);
      sum += error;
    }
    replay_->tree().set(draw.item,
                        sampler_.weight_of(settings_.priority(largest, sum / static_cast<double>(info.learned))));
    ++number;
  }
}

UpdateStats R2d2::summarize(const UpdateControl& outcome) {
  require_finite(outcome);
  const auto updates = static_cast<double>(outcome.applied);
  metrics_ = {{metrics_[0],
               {"value_loss", outcome.stat_mean_sums[kLossStat] / updates},
               {"mean_q", outcome.stat_mean_sums[kQStat] / outcome.stat_mean_sums[kStepCountStat]},
               {"gradient_norm", outcome.gradient_norm_sum / updates},
               {"label_loss", outcome.stat_mean_sums[kLabelLossStat] / updates}}};
  return {outcome.applied, std::span(metrics_).first(metrics_.size() - (settings_.label_entry >= 0 ? 0 : 1))};
}

}  // namespace lockstep
