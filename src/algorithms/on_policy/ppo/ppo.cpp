#include "algorithms/on_policy/ppo/ppo.hpp"

#include <algorithm>
#include <cmath>

#include "rollout/normalizers.hpp"

namespace lockstep {

Ppo::Ppo(const LearnerContext& context, const PpoSettings& settings)
    : settings_(settings),
      policy_(context.policy),
      head_(dynamic_cast<const DistributionHead&>(policy_.head())),
      envs_(context.collector.envs()),
      trajectory_(context.collector.trajectory()),
      seed_(context.seed),
      agent_(add_network(context.memory, "", policy_.network(), settings.optimizer, Target::kNone)),
      optimizer_step_(add_optimizer_step({&agent_})),
      estimator_(context, settings.advantages) {
  const MemoryScope batches = context.memory.within("minibatches");
  const Index slots = envs_.slots().count;
  const Index updates = settings.epochs * settings.minibatches;
  const Index rows = policy_.network().max_rows();
  order_ = batches.device<std::int32_t>("order", {settings.epochs, settings.rollout_steps, slots});
  minibatches_ = {order_, slots, order_.size() / updates};
  if (policy_.description().graph.state_width() > 0)
    slices_.emplace(batches, updates, settings.slice_steps(), slots, rows);
  partials_ = std::clamp<Index>(minibatches_.rows / 64, 1, 256);
  partial_sums_ = {batches, "advantage_sums", {updates, partials_, 2}};
  advantage_sums_ = batches.host<AdvantageSums>("advantage_moments", {updates});
  standardizations_ = {batches, "standardizations", {updates}};

  const MemoryScope activations = context.memory.within("activations");
  samples_ = activations.device<Index>("samples", {rows});
  log_std_gradients_ = activations.device<float>("log_std gradient", {rows, envs_.spaces().continuous_width()});
  row_stats_ = activations.device<float>("loss statistics", {rows, kLossStatsWidth});
}

void Ppo::warm_up(const Runtime& runtime, GraphCapturer& capturer) {
  Device& device = runtime.device;
  // Samples from which a gradient is not zero.
  const std::span<const std::byte> records = envs_.buffers().observations;
  for (Index step = 0; step < settings_.rollout_steps; ++step)
    device.upload(trajectory_.observations.subspan(step * std::ssize(records), std::ssize(records)), records);
  device.launch(Fill{trajectory_.values, 0});
  device.launch(Fill{estimator_.advantages(), 1});
  shuffle(device, 0);
  std::ranges::fill(standardizations_.host, Standardization{});
  standardizations_.upload(device);

  agent_.optimizer.begin(device, {.clip_range = settings_.clip_range.at({}), .halt = Halt::kWarmUp});
  // Sequences differ in length from one minibatch to the next, so they cannot be in a graph.
  if (capturer.is_enabled() && !slices_ && minibatches_.rows <= CapturedGraph::kMaxChunks * samples_.size()) {
    capturer.warm_up(device, gradient_graph_,
                     {"the gradient", [&] { queue_gradient(device, 0); }, {agent_.backward.totals().as<std::byte>()}});
  }
  update(runtime, 0);
  device.synchronize();
}

UpdateStats Ppo::learn(const Runtime& runtime, const Position& position) {
  Device& device = runtime.device;
  estimator_.estimate(runtime);
  shuffle(device, position.iteration);
  std::ranges::fill(standardizations_.host, Standardization{});
  if (settings_.normalize_advantages) compute_advantage_normalization(runtime);
  standardizations_.upload(device);

  agent_.optimizer.begin(
      device, {.learning_rate = settings_.learning_rate.at(position), .clip_range = settings_.clip_range.at(position)});
  for (Index epoch = 0; epoch < settings_.epochs; ++epoch) {
    for (Index minibatch = 0; minibatch < settings_.minibatches; ++minibatch)
      update(runtime, epoch * settings_.minibatches + minibatch);
    // Past target_kl the device skips its updates by itself. Checking once an epoch only saves queueing them.
    if (settings_.optimizer.max_kl > 0 && agent_.optimizer.outcome(device).halt != Halt::kNone) break;
  }
  const UpdateStats stats = summarize(finish_updates(device, agent_));
  // Only now, since learning must see the inputs that acting saw.
  update_observation_normalizer(policy_, device, runtime.world);
  return stats;
}

// For all epochs at once.
void Ppo::shuffle(Device& device, Index iteration) {
  const Index run_length = slices_ ? settings_.slice_steps() : 1;
  device.launch(
      ShuffleSteps{order_, settings_.epochs, settings_.rollout_steps, envs_.slots(), seed_, iteration, run_length});
  if (slices_) slices_->pack(device, minibatches_, trajectory_.endings.host);
}

// The mean and deviation of every minibatch of every epoch, over all ranks, in one allreduce.
void Ppo::compute_advantage_normalization(const Runtime& runtime) {
  runtime.device.launch(SumAdvantages{partial_sums_.device, estimator_.advantages(), minibatches_, partials_});
  partial_sums_.download(runtime.device);
  runtime.device.synchronize();
  for (Index minibatch = 0; minibatch < std::ssize(advantage_sums_); ++minibatch) {
    AdvantageSums& sums = advantage_sums_[minibatch];
    sums = {.count = static_cast<double>(minibatches_.rows)};
    for (Index partial = minibatch * partials_; partial < (minibatch + 1) * partials_; ++partial) {
      sums.sum += partial_sums_.host[2 * partial];
      sums.squares += partial_sums_.host[2 * partial + 1];
    }
  }
  runtime.world.all_reduce_sum(as_doubles(advantage_sums_));
  for (Index minibatch = 0; minibatch < std::ssize(advantage_sums_); ++minibatch) {
    const auto [sum, squares, count] = advantage_sums_[minibatch];
    if (count < 2) continue;  // a lone sample would become 0
    const double mean = sum / count;
    const double deviation = std::sqrt(std::max(squares / count - mean * mean, 0.0));
    standardizations_.host[minibatch] = {static_cast<float>(mean), static_cast<float>(1 / (deviation + 1e-8))};
  }
}

void Ppo::update(const Runtime& runtime, Index minibatch) {
  gradient_graph_.run(runtime.device, [&] { queue_gradient(runtime.device, minibatch); });
  apply_gradients(runtime, optimizer_step_);
}

void Ppo::queue_gradient(Device& device, Index minibatch) {
  agent_.backward.zero_gradient(device);
  if (slices_) {
    for (Index number = 0; number < slices_->chunks(); ++number) {
      const PackedSlices::Chunk chunk = slices_->chunk(minibatch, number);
      policy_.network().load_states(device, trajectory_.recurrent_states, chunk.first_states.size(),
                                    chunk.first_states);
      add_gradient(device, chunk.samples, chunk.lengths);
    }
    return;
  }
  // The device counts the minibatches itself, so that one graph serves them all.
  for (Index first = 0; first < minibatches_.rows; first += samples_.size()) {
    const DeviceSpan<Index> samples = samples_.subspan(0, minibatches_.rows - first);
    device.launch(ChooseSamples{samples, minibatches_, first, agent_.optimizer.control()});
    add_gradient(device, samples, {});
  }
}

// `lengths` are those of the sequences that the samples make, for a recurrent policy.
void Ppo::add_gradient(Device& device, DeviceSpan<const Index> samples, std::span<const std::int32_t> lengths) {
  const PolicyDescription& description = policy_.description();
  const Network& network = policy_.network();
  const Backward& backward = agent_.backward;
  const Index rows = samples.size();
  const Records records{trajectory_.observations, envs_.record_bytes(), rows, samples};
  const DeviceSpan<float> log_std_gradient = head_.log_std_in(network, backward.gradient());
  const DeviceSpan<float> log_std_gradients = log_std_gradients_.subspan(0, rows * log_std_gradient.size());
  const DeviceSpan<float> row_stats = row_stats_.subspan(0, rows * kLossStatsWidth);

  policy_.loader().load(device, records, network);
  network.forward(device, {rows, lengths});
  device.launch(PpoLoss{.distribution = head_.distribution(network, records),
                        .values = network.output(description.value_layer, rows),
                        .actions = trajectory_.actions,
                        .old_log_probabilities = trajectory_.head_outputs,
                        .old_values = trajectory_.values,
                        .advantages = estimator_.advantages(),
                        .standardizations = standardizations_.device,
                        .control = agent_.optimizer.control(),
                        .value_weight = settings_.value_weight,
                        .entropy_weight = settings_.entropy_weight,
                        .bounds_weight = settings_.bounds_weight,
                        .ranges = policy_.ranges(),
                        .clip_value = settings_.clip_value,
                        .uses_ratio = settings_.uses_ratio,
                        .output_gradient = backward.output_gradient(description.action_layer, rows),
                        .log_std_gradient = log_std_gradients,
                        .value_gradient = backward.output_gradient(description.value_layer, rows),
                        .row_stats = row_stats});
  backward.add(device, {rows, lengths});
  backward.add_columns(device, log_std_gradient, log_std_gradients);
  backward.add_columns(device, backward.loss_stats(), row_stats);
}

UpdateStats Ppo::summarize(const UpdateControl& outcome) {
  metrics_ = {{{"policy_loss", outcome.mean(kPolicyLossStat)},
               {"value_loss", outcome.mean(kValueLossStat)},
               {"entropy", outcome.mean(kEntropyStat)},
               {"gradient_norm", outcome.mean_gradient_norm()},
               {"learning_rate", outcome.learning_rate},
               {"approx_kl", outcome.mean(kKlStat)},
               {"clip_fraction", outcome.mean(kClippedStat)}}};
  constexpr std::size_t kRatioMetrics = 2;  // which A2C lacks
  return {outcome.applied, std::span(metrics_).first(metrics_.size() - (settings_.uses_ratio ? 0 : kRatioMetrics))};
}

}  // namespace lockstep
