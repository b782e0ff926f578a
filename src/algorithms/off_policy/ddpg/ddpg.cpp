#include "algorithms/off_policy/ddpg/ddpg.hpp"

#include <algorithm>

#include "rollout/normalizers.hpp"

namespace lockstep {

Ddpg::Ddpg(const MemoryScope& memory, DdpgSettings settings, Policy& policy, const ActingSide& side, std::uint64_t seed)
    : settings_(std::move(settings)),
      policy_(policy),
      envs_(side.envs),
      seed_(seed),
      critic_network_(memory.within("critic"), critic_graph(settings_, policy.description()), {},
                      policy.network().limits()),
      action_input_(std::ranges::count(critic_network_.graph().layers(), LayerKind::kInput, &LayerSpec::kind) - 1),
      value_output_(critic_network_.graph().size() - 1),
      actor_(memory, policy.network(), settings_.optimizer),
      critic_(memory.within("critic"), critic_network_, settings_.optimizer),
      optimizer_step_({{&actor_.optimizer, &actor_.backward}, {&critic_.optimizer, &critic_.backward}}),
      explorers_(side, settings_, seed),
      replay_(memory.within("replay"), envs_.env_spec(), envs_.slots().count, settings_.replay.per_slot(),
              {.after = settings_.n_step}),
      sampler_(memory, settings_.replay, envs_.slots(), seed),
      batch_(memory.within("batch"), envs_.spaces(), settings_.replay.max_draws(envs_.slots().count)),
      warning_(settings_.warning) {
  const MemoryScope batch = memory.within("batch");
  const Index draws = std::ssize(batch_.windows);
  if (settings_.relabel != Relabel::kNone) {
    const bool endings = settings_.relabel_endings && envs_.env_spec().has_goal_endings();
    hindsight_.emplace(batch, envs_.spaces(), draws, settings_.relabel, settings_.relabel_share, endings);
    if (settings_.check_goals) goal_check_.emplace(batch.within("check"), envs_.env_spec(), draws, endings);
  }
  new_draws_ = batch.host<ReplaySampler::Draw>("new", {draws});
  first_new_rows_ = batch.host<Index>("first_new_rows", {replay_.slots()});
  priorities_ = {batch, "priorities", {draws}};
  target_bounds_ = {batch, "target_bounds", {2}};
  next_outputs_ =
      memory.device<float>("activations/next values", {critic_network_.max_rows(), settings_.support.atoms});
  row_stats_ = memory.device<float>("activations/loss statistics", {critic_network_.max_rows(), kLossStatsWidth});
  memory.save("extremes/least_reward", min_reward_);
  memory.save("extremes/most_reward", max_reward_);
  memory.save("extremes/most_priority", max_priority_);
}

void Ddpg::start(Device& device) {
  actor_.update_target(device, 1);
  critic_.update_target(device, 1);
}

void Ddpg::warm_up(const Runtime& runtime, GraphCapturer& capturer) {
  Device& device = runtime.device;
  explorers_.warm_up(runtime.acting, capturer);
  for (TrainState* train_state : {&actor_, &critic_}) train_state->optimizer.begin(device, {.halt = Halt::kWarmUp});
  batch_.rows = std::ssize(batch_.windows);
  for (Index row = 0; row < batch_.rows; ++row) {
    const std::span<const std::byte> seen = envs_.of_slot(envs_.buffers().observations, row % envs_.slots().count);
    for (const auto* records : {&batch_.observations, &batch_.next_observations})
      std::ranges::copy(seen, batch_.record(*records, row).begin());
    batch_.td_targets.host[row] = {1, 1};
  }
  batch_.upload(device);
  std::ranges::copy(std::array{-1.F, 1.F}, target_bounds_.host.begin());
  target_bounds_.upload(device, 2);
  warm_up_gradients(device, capturer);
  update(runtime);
  device.synchronize();
}

// At each size that this rank's part of a batch can have, ending with the largest.
void Ddpg::warm_up_gradients(Device& device, GraphCapturer& capturer) {
  const Index min_rows = std::max<Index>(settings_.replay.min_draws(envs_.slots().count), 1);
  const Index max_rows = std::ssize(batch_.windows);
  const Index chunks = (max_rows - min_rows + 1) * divide_up(max_rows, critic_network_.max_rows());
  const auto work = [&] { queue_gradients(device); };
  for (Index rows = min_rows; rows <= max_rows; ++rows) {
    batch_.rows = rows;
    if (capturer.is_enabled() && chunks <= CapturedGraph::kMaxChunks) {
      capturer.warm_up(device, graph_for_batch(),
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
                             sampler_.weight_of(max_priority_));
}

UpdateStats Ddpg::learn(const Runtime& runtime, const Position& position) {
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
    if (hindsight_) hindsight_->relabel(batch_, replay_, envs_.environment(), sampler_.random());
    batch_.upload(device);
    device.synchronize();  // so that the next batch can be gathered while the device works on this one
    update(runtime);
    if (sampler_.is_prioritized()) reprioritize(device, draws);
    if (sampler_.batches() % settings_.target_every != 0) continue;
    actor_.update_target(device, settings_.target_rate);
    critic_.update_target(device, settings_.target_rate);
  }
  if (sampler_.is_prioritized()) runtime.world.all_reduce_max({&max_priority_, 1});
  return summarize(device);
}

// They are relabelled first, so that the normaliser and the range of rewards are those of what is learned from.
void Ddpg::study_new_transitions(const Runtime& runtime, Index iteration) {
  Random random(seed_, Purpose::kNewTransitions, envs_.slots().first, iteration);
  Index count = 0;
  const auto study = [&] {
    batch_.gather(replay_, new_draws_.first(std::exchange(count, 0)), settings_.gamma);
    if (goal_check_) goal_check_->compare(batch_, envs_.environment());
    if (hindsight_) hindsight_->relabel(batch_, replay_, envs_.environment(), random);
    policy_.loader().observe(batch_.observations.host.first(batch_.rows * batch_.record_bytes));
    for (Index row = 0; hindsight_ && row < batch_.rows; ++row) {
      seen_.negated_min_reward = std::max<double>(seen_.negated_min_reward, -batch_.td_targets.host[row].reward);
      seen_.max_reward = std::max<double>(seen_.max_reward, batch_.td_targets.host[row].reward);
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
  std::array maximum = {seen_.negated_min_reward, seen_.max_reward, seen_.negated_min_return, seen_.max_return};
  world.all_reduce_max(maximum);
  min_reward_ = std::min(min_reward_, -maximum[0]);
  max_reward_ = std::max(max_reward_, maximum[1]);
  const Support& support = settings_.support;
  if (support.atoms == 1) {
    const auto bound = [&](double reward, double otherwise) {
      return static_cast<float>(settings_.clip_targets ? reward / (1 - settings_.gamma) : otherwise);
    };
    target_bounds_.host[0] = bound(min_reward_, -INFINITY);
    target_bounds_.host[1] = bound(max_reward_, INFINITY);
  } else if (const bool below = -maximum[2] < support.low; warning_.empty() && (below || maximum[3] > support.high)) {
    warning_ = fmt::format(
        "a discounted return of {:.4g} lies outside the critic's support, {} to {}; widen it with algorithm.value_{}",
        below ? -maximum[2] : maximum[3], support.low, support.high, below ? "min" : "max");
  }
}

// Both gradients are worked out before either is applied.
void Ddpg::update(const Runtime& runtime) {
  const auto work = [&] { queue_gradients(runtime.device); };
  batch_.rows > 0 ? graph_for_batch().run(runtime.device, work) : work();  // a rank may have drawn nothing
  runtime.reducer.all_reduce_sum(actor_.backward.totals());
  runtime.reducer.all_reduce_sum(critic_.backward.totals());
  optimizer_step_.run(runtime.device);
}

void Ddpg::queue_gradients(Device& device) {
  actor_.backward.start(device);
  critic_.backward.start(device);
  for (Index first = 0; first < batch_.rows; first += critic_network_.max_rows()) {
    const Range rows{first, std::min(critic_network_.max_rows(), batch_.rows - first)};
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
  const DeviceSpan<float> row_stats = row_stats_.subspan(0, rows.count * kLossStatsWidth);
  evaluate_policy(device, records_of(batch_.next_observations, rows), true);
  device.launch(Copy{next_outputs_.subspan(0, outputs.size()), outputs});

  policy_.loader().load(device, records_of(batch_.observations, rows), critic_network_);
  device.launch(Copy{critic_network_.output(action_input_, rows.count),
                     batch_.actions.device.from(rows.first * batch_.action_width)});
  critic_network_.forward(device, {rows.count});
  device.launch(CriticLoss{settings_.support, outputs, next_outputs_,
                           batch_.td_targets.device.subspan(rows.first, rows.count),
                           critic_.backward.output_gradient(value_output_, rows.count),
                           priorities_.device.from(rows.first), row_stats, target_bounds_.device});
  critic_.backward.add(device, {rows.count});
  critic_.backward.add_columns(device, critic_.backward.loss_stats(), row_stats);
}

void Ddpg::add_actor_gradient(Device& device, Range rows) {
  const Index action_layer = policy_.description().action_layer;
  const DeviceSpan<float> row_stats = row_stats_.subspan(0, rows.count * kLossStatsWidth);
  evaluate_policy(
      device, records_of(settings_.actor_looks_ahead ? batch_.next_observations : batch_.observations, rows), false);
  device.launch(CriticValue{settings_.support, critic_network_.output(value_output_, rows.count),
                            critic_.backward.output_gradient(value_output_, rows.count), row_stats});
  critic_.backward.to_inputs(device, {rows.count});
  device.launch(ActorLoss{.actions = actor_.network.output(action_layer, rows.count),
                          .value_grads = critic_.backward.output_gradient(action_input_, rows.count),
                          .width = batch_.action_width,
                          .penalty = static_cast<float>(settings_.action_penalty),
                          .max_grad_norm = static_cast<float>(settings_.max_action_grad_norm),
                          .gradient = actor_.backward.output_gradient(action_layer, rows.count),
                          .row_stats = row_stats});
  actor_.backward.add(device, {rows.count});
  actor_.backward.add_columns(device, actor_.backward.loss_stats(), row_stats);
}

void Ddpg::reprioritize(Device& device, std::span<const ReplaySampler::Draw> draws) {
  priorities_.download(device, batch_.rows);
  device.synchronize();
  for (Index row = 0; row < batch_.rows; ++row) {
    replay_.tree().set(draws[row].item, sampler_.weight_of(priorities_.host[row]));
    max_priority_ = std::max<double>(max_priority_, priorities_.host[row]);
  }
}

UpdateStats Ddpg::summarize(Device& device) {
  const UpdateControl& actor = actor_.optimizer.outcome(device);
  const UpdateControl& critic = critic_.optimizer.outcome(device);
  require_finite(actor);
  const auto updates = static_cast<double>(actor.applied);
  metrics_ = {{metrics_[0],
               {"policy_loss", actor.stat_mean_sums[kLossStat] / updates},
               {"value_loss", critic.stat_mean_sums[kLossStat] / updates},
               {"mean_q", actor.stat_mean_sums[kQStat] / updates},
               {"gradient_norm", actor.gradient_norm_sum / updates},
               {"critic_gradient_norm", critic.gradient_norm_sum / updates}}};
  return {actor.applied, metrics_, warning_};
}

}  // namespace lockstep
