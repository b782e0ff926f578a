#include "algorithms/r2d2/r2d2.hpp"

#include <algorithm>
#include <cmath>

#include "actors/pooling.hpp"

namespace lockstep {
namespace {

std::unique_ptr<SequenceReplay> make_replay(const Declarations& memory, const R2d2Settings& settings,
                                            const Actors& actors, Index state_width) {
  const Index slots = actors.slots().count;
  if (actors.task().compact_records() != nullptr)
    return make_game_replay(memory, actors.task(), slots, settings.replay.per_slot(), settings.sequences);
  return make_cut_replay(memory, actors.task(), slots, settings.replay.per_slot(), settings.sequences, state_width);
}

}  // namespace

R2d2::R2d2(const Declarations& memory, R2d2Settings settings, Policy& policy, const ActingSide& side,
           std::uint64_t seed)
    : settings_(std::move(settings)),
      policy_(policy),
      trainee_(memory, policy.network(), settings_.optimizer),
      apply_({{&trainee_.optimizer, &trainee_.backward}}),
      explorers_(side, settings_, seed),
      replay_(make_replay(memory.within("replay"), settings_, side.actors, policy.description().graph.state_width())),
      sampler_(memory, settings_.replay, side.actors.slots(), seed),
      batch_(memory.within("batch"), side.actors.task(), settings_.sequences,
             settings_.replay.max_draws(side.actors.slots().count), policy.network().most_rows(),
             policy.description().graph.state_width()) {
  const Declarations activations = memory.within("activations");
  const Index rows = policy.network().most_rows();
  values_ = activations.device<float>("action values", {rows, policy.description().action_outputs()});
  target_values_ = activations.device<float>("target values", {rows, policy.description().action_outputs()});
  tallies_ = activations.device<float>("tallies", {rows, kTallyWidth});
  errors_ = {activations, "errors", {rows / settings_.sequences.team}};
}

void R2d2::rehearse(const Runtime& runtime, Recorder& recorder) {
  Device& device = runtime.device;
  explorers_.rehearse(runtime.acting, recorder);
  trainee_.optimizer.begin(device, {.halt = Halt::kRehearsal});
  trainee_.backward.start(device);
  batch_.pack_blank();
  add_gradient(device);
  runtime.reducer.sum(trainee_.backward.totals());
  apply_.run(device);
  device.synchronize();
}

void R2d2::collect(const Runtime& runtime, const Position& position) {
  explorers_.collect(runtime.acting, *replay_, sampler_, position.iteration * settings_.rollout_steps);
}

Lesson R2d2::learn(const Runtime& runtime, const Position& /*position*/) {
  update_observation_normalizer(policy_, runtime.device, runtime.world);
  const bool warm = sampler_.is_warm(runtime.world, replay_->tree(), replay_->filled());
  metrics_[0] = {"replay_items", sampler_.job_items()};
  if (!warm) return {0, std::span(metrics_).first(1)};

  trainee_.optimizer.begin(runtime.device, {.learning_rate = static_cast<float>(settings_.learning_rate)});
  for (Index number = 0; number < settings_.updates; ++number) {
    update(runtime);
    if (sampler_.batches() % settings_.target_every == 0) trainee_.update_target(runtime.device, 1);
  }
  return summarize(trainee_.optimizer.outcome(runtime.device));
}

void R2d2::update(const Runtime& runtime) {
  Device& device = runtime.device;
  batch_.start(*replay_, sampler_.draw(runtime.world, replay_->tree()));
  trainee_.backward.start(device);
  while (batch_.pack_next(*replay_, settings_.gamma, settings_.reward_clip)) {
    add_gradient(device);
    errors_.download(device, batch_.turns());
    device.synchronize();
    reprioritize();
  }
  runtime.reducer.sum(trainee_.backward.totals());
  apply_.run(device);
}

// From the stored states, through the burn-in, to the values of every action at every step.
void R2d2::unroll(Device& device, DeviceSpan<const float> parameters, DeviceSpan<float> values) {
  const Network& network = policy_.network();
  const DeviceSpan<float> states = batch_.upload_states(device);
  for (Index step = 0; step < settings_.sequences.burn_in && batch_.lead_rows() > 0 && !states.empty(); ++step) {
    policy_.loader().load(device, batch_.burn_in_records(step), network);
    network.load_states(device, states, batch_.lead_rows());
    network.forward(device, {batch_.lead_rows(), {}, parameters, true});
    network.store_states(device, states, batch_.lead_rows());
  }
  policy_.loader().load(device, batch_.records(), network);
  network.load_states(device, states, std::ssize(batch_.lengths()), batch_.first_states());
  network.forward(device, {batch_.rows(), batch_.lengths(), parameters, true});
  write_action_values(device, policy_, batch_.records(), values);
}

void R2d2::add_gradient(Device& device) {
  const PolicyDescription& description = policy_.description();
  const Backward& backward = trainee_.backward;
  const Index rows = batch_.rows();
  const Index team = settings_.sequences.team;
  const DeviceSpan<float> tallies = tallies_.subspan(0, rows * kTallyWidth);
  batch_.upload(device);
  unroll(device, trainee_.target, target_values_);
  unroll(device, {}, values_);

  const TdErrors td{legal_actions(description.spaces, batch_.records()),
                    team,
                    batch_.turn_list(),
                    batch_.actions(),
                    values_,
                    target_values_,
                    errors_.device};
  device.launch(td);
  device.launch(QLoss{td, std::ssize(batch_.piece()), backward.output_gradient(description.action_layer, rows),
                      backward.output_gradient(description.value_layer, rows), tallies});
  if (settings_.label_entry >= 0) {
    const ObservationEntry& labels = description.spaces.observations[settings_.label_entry];
    const Index layer = description.graph.size() - 1;
    device.launch(LabelLoss{.records = batch_.records(),
                            .offset = description.spaces.entry_offset(settings_.label_entry),
                            .labels = element_count(labels.shape),
                            .classes = labels.label_classes,
                            .team = team,
                            .weight = static_cast<float>(settings_.label_weight),
                            .turns = batch_.turn_list(),
                            .logits = policy_.network().output(layer, rows),
                            .gradient = backward.output_gradient(layer, rows),
                            .tallies = tallies});
  }
  backward.add(device, {rows, batch_.lengths(), {}, true});
  backward.add_columns(device, backward.tally(), tallies);
}

void R2d2::reprioritize() {
  for (Index number = 0; const auto& [draw, outline] : batch_.piece()) {
    double largest = 0;
    double sum = 0;
    for (Index step = 0; step < outline.learned; ++step) {
      const double error = std::abs(errors_.host[batch_.turn_of(number, step)]);
      largest = std::max(largest, error);
      sum += error;
    }
    replay_->tree().set(draw.item,
                        sampler_.weight_of(settings_.priority(largest, sum / static_cast<double>(outline.learned))));
    ++number;
  }
}

Lesson R2d2::summarize(const UpdateControl& outcome) {
  require_finite(outcome);
  const auto updates = static_cast<double>(outcome.applied);
  metrics_ = {{metrics_[0],
               {"value_loss", outcome.tally_mean_sums[kLossTally] / updates},
               {"mean_q", outcome.tally_mean_sums[kQTally] / outcome.tally_mean_sums[kStepTally]},
               {"gradient_norm", outcome.gradient_norm_sum / updates},
               {"label_loss", outcome.tally_mean_sums[kLabelLossTally] / updates}}};
  return {outcome.applied, std::span(metrics_).first(metrics_.size() - (settings_.label_entry >= 0 ? 0 : 1))};
}

}  // namespace lockstep
