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
    return make_episode_replay(memory, envs.env_spec(), slots, settings.off_policy.replay.per_slot(),
                               settings.sequences);
  return make_fixed_length_replay(memory, envs.env_spec(), slots, settings.off_policy.replay.per_slot(),
                                  settings.sequences, state_width);
}

// As in Ape-X (Horgan et al., 2018): one of 80 values between epsilon and epsilon^(1 + exponent).
float draw_epsilon(const R2d2Settings& settings, Random& random) {
  constexpr Index kLevels = 80;
  constexpr double kNegligible = 1e-6;
  const double level = static_cast<double>(random.below(kLevels)) / (kLevels - 1);
  const double epsilon = std::pow(settings.epsilon, 1 + settings.epsilon_exponent * level);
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
      batch_(context.memory.within("batch"), collector_.envs().env_spec(), settings.sequences,
             settings.off_policy.replay.max_draws(collector_.envs().slots().count), policy_.network().max_rows(),
             policy_.description().graph.state_width()) {
  const MemoryScope activations = context.memory.within("activations");
  const Index rows = policy_.network().max_rows();
  values_ = activations.device<float>("action values", {rows, policy_.description().action_outputs()});
  target_values_ = activations.device<float>("target values", {rows, policy_.description().action_outputs()});
  row_stats_ = activations.device<float>("loss statistics", {rows, kLossStatsWidth});
  errors_ = {activations, "errors", {rows / settings.sequences.team}};
}

// Each player keeps its epsilon for an episode.
void R2d2::before_act(Device& device, Range slots, Index step) {
  writer_.before_act(device, slots);
  const VectorEnv& envs = collector_.envs();
  for (Index slot = slots.first; slot < slots.end(); ++slot) {
    if (!envs.is_starting(slot)) continue;
    Random random(seed_, Purpose::kExplorationRates, envs.slots().first + slot, step);
    for (float& epsilon : envs.of_slot(collector_.epsilons(), slot)) epsilon = draw_epsilon(settings_, random);
  }
}

// The Simplified Action Decoder shows a player's greedy action to the others.
void R2d2::before_step(Device& /*device*/, Range slots, Index /*step*/) {
  const VectorEnv& envs = collector_.envs();
  const Index players = envs.spaces().players;
  for (Index row = slots.first * players; row < slots.end() * players; ++row)
    envs.buffers().greedy_actions[row] = collector_.head_outputs()[row * kQOutputWidth + kGreedyActionColumn];
}

void R2d2::warm_up(const Runtime& runtime, GraphCapturer& /*capturer*/) {
  Device& device = runtime.device;
  begin_updates(device, Halt::kWarmUp);
  q_network_.backward.zero_gradient(device);
  batch_.pack_blank();
  add_gradient(device);
  apply_gradients(runtime, optimizer_step_);
  device.synchronize();
}

void R2d2::after_rollout(const Runtime& runtime, const Position& /*position*/) {
  update_observation_normalizer(policy_, runtime.device, runtime.world);
}

void R2d2::update(const Runtime& runtime, std::span<const ReplaySampler::Draw> draws) {
  Device& device = runtime.device;
  batch_.start(*replay_, draws);
  q_network_.backward.zero_gradient(device);
  while (batch_.pack_next(*replay_, settings_.off_policy.gamma, settings_.reward_clip)) {
    add_gradient(device);
    errors_.download(device, batch_.time_steps());
    device.synchronize();
    update_priorities();
  }
  apply_gradients(runtime, optimizer_step_);
}

// From the stored states, through the burn-in, to the values of every action at every step.
void R2d2::unroll(Device& device, DeviceSpan<const float> parameters, DeviceSpan<float> values) {
  const Network& network = policy_.network();
  const DeviceSpan<float> states = batch_.upload_states(device);
  if (batch_.burn_in_rows() > 0 && !states.empty()) {
    for (Index step = 0; step < settings_.sequences.burn_in; ++step) {
      policy_.loader().load(device, batch_.burn_in_records(step), network);
      network.load_states(device, states, batch_.burn_in_rows());
      network.forward(device, {batch_.burn_in_rows(), {}, parameters, true});
      network.store_states(device, states, batch_.burn_in_rows());
    }
  }
  policy_.loader().load(device, batch_.records(), network);
  network.load_states(device, states, std::ssize(batch_.lengths()), batch_.first_states());
  network.forward(device, {batch_.rows(), batch_.lengths(), parameters, true});
  const PolicyDescription& description = policy_.description();
  device.launch(DuelingValues{legal_actions(description.spaces, batch_.records()),
                              network.output(description.action_layer, batch_.rows()),
                              network.output(description.value_layer, batch_.rows()), values});
}

void R2d2::add_gradient(Device& device) {
  const PolicyDescription& description = policy_.description();
  const Backward& backward = q_network_.backward;
  const Index rows = batch_.rows();
  const Index team = settings_.sequences.team;
  const DeviceSpan<float> row_stats = row_stats_.subspan(0, rows * kLossStatsWidth);
  batch_.upload(device);
  unroll(device, q_network_.target, target_values_);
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

void R2d2::update_priorities() {
  for (Index number = 0; const auto& [draw, info] : batch_.chunk()) {
    double largest = 0;
    double sum = 0;
    for (Index step = 0; step < info.learned; ++step) {
      const double error = std::abs(errors_.host[batch_.time_step_of(number, step)]);
      largest = std::max(largest, error);
      sum += error;
    }
    replay_->tree().set(draw.item,
                        sampler().weight_of(settings_.priority(largest, sum / static_cast<double>(info.learned))));
    ++number;
  }
}

Index R2d2::summarize(const Runtime& runtime, std::vector<Metric>& metrics) {
  const UpdateControl& outcome = finish_updates(runtime.device, q_network_);
  metrics.insert(metrics.end(), {{"value_loss", outcome.mean(kLossStat)},
                                 {"mean_q", outcome.stat_mean_sums[kQStat] / outcome.stat_mean_sums[kStepCountStat]},
                                 {"gradient_norm", outcome.mean_gradient_norm()}});
  if (settings_.label_entry >= 0) metrics.push_back({"label_loss", outcome.mean(kLabelLossStat)});
  return outcome.applied;
}

}  // namespace lockstep
