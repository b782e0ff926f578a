#include "algorithms/ddpg/ddpg.hpp"

#include <algorithm>

#include "actors/pooling.hpp"

namespace lockstep {

Ddpg::Ddpg(const Declarations& memory, DdpgSettings settings, Policy& policy, const ActingSide& side,
           std::uint64_t seed)
    : settings_(std::move(settings)),
      policy_(policy),
      actors_(side.actors),
      seed_(seed),
      critic_network_(memory.within("critic"), critic_graph(settings_, policy.description()), {},
                      policy.network().room()),
      action_input_(std::ranges::count(critic_network_.graph().layers(), LayerKind::kInput, &LayerSpec::kind) - 1),
      value_output_(critic_network_.graph().size() - 1),
      actor_(memory, policy.network(), settings_.optimizer),
      critic_(memory.within("critic"), critic_network_, settings_.optimizer),
      apply_({{&actor_.optimizer, &actor_.backward}, {&critic_.optimizer, &critic_.backward}}),
      explorers_(side, settings_, seed),
      replay_(memory.within("replay"), actors_.task(), actors_.slots().count, settings_.replay.per_slot(),
              {.after = settings_.n_step}),
      sampler_(memory, settings_.replay, actors_.slots(), seed),
      batch_(memory.within("batch"), actors_.spaces(), settings_.replay.max_draws(actors_.slots().count)),
      warning_(settings_.warning) {
  const Declarations batch = memory.within("batch");
  const Index draws = std::ssize(batch_.windows);
  if (settings_.relabel != Relabel::kNone) {
    const bool endings = settings_.relabel_endings && actors_.task().has_goal_endings();
    hindsight_.emplace(batch, actors_.spaces(), draws, settings_.relabel, settings_.relabel_share, endings);
    if (settings_.check_goals) goal_check_.emplace(batch.within("check"), actors_.task(), draws, endings);
  }
  new_draws_ = batch.host<ReplaySampler::Draw>("new", {draws});
  first_new_rows_ = batch.host<Index>("first_new_rows", {replay_.slots()});
  priorities_ = {batch, "priorities", {draws}};
  target_bounds_ = {batch, "target_bounds", {2}};
  next_outputs_ =
      memory.device<float>("activations/next values", {critic_network_.most_rows(), settings_.support.atoms});
  tallies_ = memory.device<float>("activations/tallies", {critic_network_.most_rows(), kTallyWidth});
  memory.save("extremes/least_reward", least_reward_);
  memory.save("extremes/most_reward", most_reward_);
  memory.save("extremes/most_priority", most_priority_);
}

void Ddpg::start(Device& device) {
  actor_.update_target(device, 1);
  critic_.update_target(device, 1);
}

void Ddpg::rehearse(const Runtime& runtime, Recorder& recorder) {
  Device& device = runtime.device;
  explorers_.rehearse(runtime.acting, recorder);
  for (Trainee* trainee : {&actor_, &critic_}) trainee->optimizer.begin(device, {.halt = Halt::kRehearsal});
  batch_.rows = std::ssize(batch_.windows);
  for (Index row = 0; row < batch_.rows; ++row) {
    const std::span<const std::byte> seen =
        actors_.of_slot(actors_.buffers().observations, row % actors_.slots().count);
    for (const auto* records : {&batch_.observations, &batch_.next_observations})
      std::ranges::copy(seen, batch_.record(*records, row).begin());
    batch_.backups.host[row] = {1, 1};
  }
  batch_.upload(device);
  std::ranges::copy(std::array{-1.F, 1.F}, target_bounds_.host.begin());
  target_bounds_.upload(device, 2);
  rehearse_gradients(device, recorder);
  update(runtime);
  device.synchronize();
}

// At each size that this rank's part of a batch can have, ending with the largest.
void Ddpg::rehearse_gradients(Device& device, Recorder& recorder) {
  const Index min_rows = std::max<Index>(settings_.replay.min_draws(actors_.slots().count), 1);
  const Index max_rows = std::ssize(batch_.windows);
  const Index pieces = (max_rows - min_rows + 1) * divide_up(max_rows, critic_network_.most_rows());
  const auto work = [&] { queue_gradients(device); };
  for (Index rows = min_rows; rows <= max_rows; ++rows) {
    batch_.rows = rows;
    if (recorder.is_enabled() && pieces <= Routine::kMostPieces) {
      recorder.rehearse(device, routine_for_batch(),
                        {"the gradient",
                         work,
                         {actor_.backward.totals().as<std::byte>(), critic_.backward.totals().as<std::byte>(),
                          priorities_.device.as<std::byte>()}});
    } else if (rows < max_rows) {  // the caller's update runs the largest
      work();
    }
  }
}

void Ddpg::collect(const Runtime& runtime, const Position& position) {
  for (Index slot = 0; slot < replay_.slots(); ++slot) first_new_rows_[slot] = replay_.first_incomplete(slot);
  seen_ = explorers_.collect(runtime.acting, replay_, position.iteration * settings_.rollout_steps,
                             sampler_.weight_of(most_priority_));
}

Lesson Ddpg::learn(const Runtime& runtime, const Position& position) {
  Device& device = runtime.device;
  study_new_transitions(runtime, position.iteration);
  const bool warm = sampler_.is_warm(runtime.world, replay_.tree(), replay_.rows_written());
  metrics_[0] = {"replay_items", sampler_.job_items()};
  if (!warm) return {0, std::span(metrics_).first(1), warning_};

  actor_.optimizer.begin(device, {.learning_rate = static_cast<float>(settings_.learning_rate)});
  critic_.optimizer.begin(device, {.learning_rate = static_cast<float>(settings_.critic_learning_rate)});
  target_bounds_.upload(device, 2);
  for (Index number = 0; number < settings_.updates; ++number) {
    const std::span<const ReplaySampler::Draw> draws = sampler_.draw(runtime.world, replay_.tree());
    batch_.gather(replay_, draws, settings_.gamma);
    if (hindsight_) hindsight_->relabel(batch_, replay_, actors_.environment(), sampler_.random());
    batch_.upload(device);
    device.synchronize();  // so that the next batch can be gathered while the device works on this one
    update(runtime);
    if (sampler_.is_prioritized()) reprioritize(device, draws);
    if (sampler_.batches() % settings_.target_every != 0) continue;
    actor_.update_target(device, settings_.target_rate);
    critic_.update_target(device, settings_.target_rate);
  }
  if (sampler_.is_prioritized()) runtime.world.maximum({&most_priority_, 1});
  return summarize(device);
}

// They are relabelled first, so that the normaliser and the range of rewards are those of what is learned from.
void Ddpg::study_new_transitions(const Runtime& runtime, Index iteration) {
  Random random(seed_, Purpose::kNewTransitions, actors_.slots().first, iteration);
  Index count = 0;
  const auto study = [&] {
    batch_.gather(replay_, new_draws_.first(std::exchange(count, 0)), settings_.gamma);
    if (goal_check_) goal_check_->compare(batch_, actors_.environment());
    if (hindsight_) hindsight_->relabel(batch_, replay_, actors_.environment(), random);
    policy_.loader().observe(batch_.observations.host.first(batch_.rows * batch_.record_bytes));
    for (Index row = 0; hindsight_ && row < batch_.rows; ++row) {
      seen_.negated_least_reward = std::max<double>(seen_.negated_least_reward, -batch_.backups.host[row].reward);
      seen_.most_reward = std::max<double>(seen_.most_reward, batch_.backups.host[row].reward);
    }
  };
  for (Index slot = 0; slot < replay_.slots() && (settings_.normalize_observations || hindsight_); ++slot) {
    const Index end = replay_.first_incomplete(slot);
    for (Index row = std::max(first_new_rows_[slot], replay_.oldest(slot)); row < end; ++row) {
      if (replay_.tree()[replay_.item(slot, row)] > 0) new_draws_[count++] = {replay_.item(slot, row)};
      if (count == std::ssize(new_draws_)) study();
    }
  }
  study();
  update_observation_normalizer(policy_, runtime.device, runtime.world);
  pool_extremes(runtime.world);
}

void Ddpg::pool_extremes(const Group& world) {
  std::array most = {seen_.negated_least_reward, seen_.most_reward, seen_.negated_least_return, seen_.most_return};
  world.maximum(most);
  least_reward_ = std::min(least_reward_, -most[0]);
  most_reward_ = std::max(most_reward_, most[1]);
  const Support& support = settings_.support;
  if (support.atoms == 1) {
    const auto bound = [&](double reward, double otherwise) {
      return static_cast<float>(settings_.clip_targets ? reward / (1 - settings_.gamma) : otherwise);
    };
    target_bounds_.host[0] = bound(least_reward_, -INFINITY);
    target_bounds_.host[1] = bound(most_reward_, INFINITY);
  } else if (const bool below = -most[2] < support.low; warning_.empty() && (below || most[3] > support.high)) {
    warning_ = fmt::format(
        "a discounted return of {:.4g} lies outside the critic's support, {} to {}; widen it with algorithm.value_{}",
        below ? -most[2] : most[3], support.low, support.high, below ? "min" : "max");
  }
}

// Both gradients are worked out before either is applied.
void Ddpg::update(const Runtime& runtime) {
  const auto work = [&] { queue_gradients(runtime.device); };
  batch_.rows > 0 ? routine_for_batch().run(runtime.device, work) : work();  // a rank may have drawn nothing
  runtime.reducer.sum(actor_.backward.totals());
  runtime.reducer.sum(critic_.backward.totals());
  apply_.run(runtime.device);
}

void Ddpg::queue_gradients(Device& device) {
  actor_.backward.start(device);
  critic_.backward.start(device);
  for (Index first = 0; first < batch_.rows; first += critic_network_.most_rows()) {
    const Range rows{first, std::min(critic_network_.most_rows(), batch_.rows - first)};
    add_critic_gradient(device, rows);
    add_actor_gradient(device, rows);
  }
}

Records Ddpg::records_of(const Staged<std::byte>& all, Range rows) const {
  return {all.device.from(rows.first * batch_.record_bytes), batch_.record_bytes, rows.count};
}

// Runs the critic on the policy's own actions.
void Ddpg::evaluate_policy(Device& device, const Records& records, bool targets) {
  const Index rows = records.count;
  policy_.loader().load(device, records, actor_.network);
  actor_.network.forward(device, {.rows = rows, .parameters = targets ? actor_.target : DeviceSpan<float>()});
  for (Index input = 0; input < action_input_; ++input)
    device.launch(Copy{critic_network_.output(input, rows), actor_.network.output(input, rows)});
  device.launch(Copy{critic_network_.output(action_input_, rows),
                     actor_.network.output(policy_.description().action_layer, rows)});
  critic_network_.forward(device, {.rows = rows, .parameters = targets ? critic_.target : DeviceSpan<float>()});
}

void Ddpg::add_critic_gradient(Device& device, Range rows) {
  const DeviceSpan<float> outputs = critic_network_.output(value_output_, rows.count);
  const DeviceSpan<float> tallies = tallies_.subspan(0, rows.count * kTallyWidth);
  evaluate_policy(device, records_of(batch_.next_observations, rows), true);
  device.launch(Copy{next_outputs_.subspan(0, outputs.size()), outputs});

  policy_.loader().load(device, records_of(batch_.observations, rows), critic_network_);
  device.launch(Copy{critic_network_.output(action_input_, rows.count),
                     batch_.actions.device.from(rows.first * batch_.action_width)});
  critic_network_.forward(device, {rows.count});
  device.launch(CriticLoss{settings_.support, outputs, next_outputs_,
                           batch_.backups.device.subspan(rows.first, rows.count),
                           critic_.backward.output_gradient(value_output_, rows.count),
                           priorities_.device.from(rows.first), tallies, target_bounds_.device});
  critic_.backward.add(device, {rows.count});
  critic_.backward.add_columns(device, critic_.backward.tally(), tallies);
}

void Ddpg::add_actor_gradient(Device& device, Range rows) {
  const Index action_layer = policy_.description().action_layer;
  const DeviceSpan<float> tallies = tallies_.subspan(0, rows.count * kTallyWidth);
  evaluate_policy(
      device, records_of(settings_.actor_looks_ahead ? batch_.next_observations : batch_.observations, rows), false);
  device.launch(CriticValue{settings_.support, critic_network_.output(value_output_, rows.count),
                            critic_.backward.output_gradient(value_output_, rows.count), tallies});
  critic_.backward.to_inputs(device, {rows.count});
  device.launch(ActorLoss{.actions = actor_.network.output(action_layer, rows.count),
                          .value_slopes = critic_.backward.output_gradient(action_input_, rows.count),
                          .width = batch_.action_width,
                          .penalty = static_cast<float>(settings_.action_penalty),
                          .longest_slope = static_cast<float>(settings_.longest_action_slope),
                          .gradient = actor_.backward.output_gradient(action_layer, rows.count),
                          .tallies = tallies});
  actor_.backward.add(device, {rows.count});
  actor_.backward.add_columns(device, actor_.backward.tally(), tallies);
}

void Ddpg::reprioritize(Device& device, std::span<const ReplaySampler::Draw> draws) {
  priorities_.download(device, batch_.rows);
  device.synchronize();
  for (Index row = 0; row < batch_.rows; ++row) {
    replay_.tree().set(draws[row].item, sampler_.weight_of(priorities_.host[row]));
    most_priority_ = std::max<double>(most_priority_, priorities_.host[row]);
  }
}

Lesson Ddpg::summarize(Device& device) {
  const UpdateControl& actor = actor_.optimizer.outcome(device);
  const UpdateControl& critic = critic_.optimizer.outcome(device);
  require_finite(actor);
  const auto updates = static_cast<double>(actor.applied);
  metrics_ = {{metrics_[0],
               {"policy_loss", actor.tally_mean_sums[kLossTally] / updates},
               {"value_loss", critic.tally_mean_sums[kLossTally] / updates},
               {"mean_q", actor.tally_mean_sums[kQTally] / updates},
               {"gradient_norm", actor.gradient_norm_sum / updates},
               {"critic_gradient_norm", critic.gradient_norm_sum / updates}}};
  return {actor.applied, metrics_, warning_};
}

}  // namespace lockstep
