#include "algorithms/on_policy/ppo/ppo.hpp"

#include <algorithm>
#include <cmath>

#include "rollout/normalizers.hpp"

namespace lockstep {

Ppo::Ppo(const MemoryScope& memory, const PpoSettings& settings, Policy& policy, const ActingSide& side,
         std::uint64_t seed)
    : settings_(settings),
      policy_(policy),
      slots_(side.envs.slots()),
      seed_(seed),
      rollout_(memory, settings.rollout, policy, side, seed),
      backward_(memory, policy.network()),
      optimizer_(memory, policy.network(), settings.optimizer),
      optimizer_step_({{&optimizer_, &backward_}}) {
  const MemoryScope batches = memory.within("minibatches");
  const Index updates = settings.epochs * settings.minibatches;
  order_ = batches.device<std::int32_t>("order", {settings.epochs, settings.rollout.steps, slots_.count});
  minibatches_ = {order_, slots_.count, order_.size() / updates};
  if (policy.description().graph.state_width() > 0) {
    slices_.emplace(batches, updates, settings.rollout.slice, slots_.count, policy.network().max_rows());
  }
  partials_ = std::clamp<Index>(minibatches_.rows / 64, 1, 256);
  advantage_sums_ = batches.device<double>("advantage_sums", {updates, partials_, 2});
  host_advantage_sums_ = batches.pinned<double>("advantage_sums", {updates, partials_, 2});
  advantage_moments_ = batches.host<double>("advantage_moments", {updates, 3});
  standardizations_ = batches.device<Standardization>("standardizations", {updates});
  host_standardizations_ = batches.pinned<Standardization>("standardizations", {updates});

  const MemoryScope activations = memory.within("activations");
  const Index rows = policy.network().max_rows();
  chosen_ = activations.device<Index>("samples", {rows});
  log_std_gradients_ =
      activations.device<float>("log_std gradient", {rows, policy.description().spaces.continuous_width()});
  row_stats_ = activations.device<float>("loss statistics", {rows, kLossStatsWidth});
}

void Ppo::warm_up(const Runtime& runtime, GraphCapturer& capturer) {
  Device& device = runtime.device;
  rollout_.warm_up(runtime.acting, device, capturer);
  shuffle(device, 0);
  std::ranges::fill(host_standardizations_, Standardization{});
  device.upload(standardizations_, host_standardizations_);
  optimizer_.begin(device, {.clip_range = settings_.clip_range.at({}), .halt = Halt::kWarmUp});
  // Sequences differ in length from one minibatch to the next.
  if (capturer.is_enabled() && !slices_ && minibatches_.rows <= CapturedGraph::kMaxChunks * chosen_.size()) {
    capturer.warm_up(device, gradient_,
                     {"the gradient", [&] { queue_gradient(device, 0); }, {backward_.totals().as<std::byte>()}});
  }
  update(runtime, 0);
  device.synchronize();
}

void Ppo::collect(const Runtime& runtime, const Position& position) {
  rollout_.collect(runtime.acting, runtime.device, position.iteration * settings_.rollout.steps);
}

UpdateStats Ppo::learn(const Runtime& runtime, const Position& position) {
  Device& device = runtime.device;
  rollout_.estimate(device, runtime.world);
  draw_minibatches(runtime, position.iteration);
  optimizer_.begin(
      device, {.learning_rate = settings_.learning_rate.at(position), .clip_range = settings_.clip_range.at(position)});
  for (Index epoch = 0; epoch < settings_.epochs; ++epoch) {
    for (Index minibatch = 0; minibatch < settings_.minibatches; ++minibatch) {
      update(runtime, epoch * settings_.minibatches + minibatch);
    }
    // After an early stop the device skips its updates unasked; looking once an epoch only saves the work.
    if (settings_.optimizer.max_kl > 0 && optimizer_.outcome(device).halt != Halt::kNone) break;
  }
  const UpdateStats stats = summarize(optimizer_.outcome(device));
  // Only now, since learning must see the inputs that the actors saw.
  update_observation_normalizer(policy_, device, runtime.world);
  return stats;
}

void Ppo::shuffle(Device& device, Index iteration) {
  const Index run_length = slices_ ? settings_.rollout.slice : 1;
  device.launch(ShuffleSteps{order_, settings_.epochs, settings_.rollout.steps, slots_, seed_, iteration, run_length});
  if (slices_) slices_->pack(device, minibatches_, rollout_.endings());
}

// Shuffles, and pools the advantage moments of every minibatch of every epoch in one allreduce.
void Ppo::draw_minibatches(const Runtime& runtime, Index iteration) {
  Device& device = runtime.device;
  shuffle(device, iteration);
  std::ranges::fill(host_standardizations_, Standardization{});
  if (settings_.normalize_advantages) {
    device.launch(SumAdvantages{advantage_sums_, rollout_.advantages(), minibatches_, partials_});
    device.download(host_advantage_sums_, advantage_sums_);
    device.synchronize();
    std::ranges::fill(advantage_moments_, 0);
    for (Index i = 0; i < std::ssize(host_advantage_sums_); ++i) {
      advantage_moments_[i / (2 * partials_) * 3 + i % 2] += host_advantage_sums_[i];
      advantage_moments_[i / (2 * partials_) * 3 + 2] = static_cast<double>(minibatches_.rows);
    }
    runtime.world.all_reduce_sum(advantage_moments_);
    for (Index i = 0; i < std::ssize(host_standardizations_); ++i) {
      const double count = advantage_moments_[3 * i + 2];
      if (count < 2) continue;  // a lone sample would be standardised to nothing
      const double mean = advantage_moments_[3 * i] / count;
      const double variance = std::max(advantage_moments_[3 * i + 1] / count - mean * mean, 0.0);
      host_standardizations_[i] = {static_cast<float>(mean), static_cast<float>(1 / (std::sqrt(variance) + 1e-8))};
    }
  }
  device.upload(standardizations_, host_standardizations_);
}

void Ppo::update(const Runtime& runtime, Index number) {
  gradient_.run(runtime.device, [&] { queue_gradient(runtime.device, number); });
  runtime.reducer.all_reduce_sum(backward_.totals());
  optimizer_step_.run(runtime.device);
}

// Without sequences, the device itself knows which minibatch's turn it is.
void Ppo::queue_gradient(Device& device, Index number) {
  backward_.start(device);
  if (slices_) {
    for (Index i = 0; i < slices_->chunks(); ++i) {
      const PackedSlices::Chunk chunk = slices_->chunk(number, i);
      policy_.network().load_states(device, rollout_.slice_states(), chunk.first_states.size(), chunk.first_states);
      add_gradient(device, chunk.samples, chunk.lengths);
    }
  } else {
    for (Index first = 0; first < minibatches_.rows; first += chosen_.size()) {
      const DeviceSpan<Index> chosen = chosen_.subspan(0, minibatches_.rows - first);
      device.launch(ChooseSamples{chosen, minibatches_, first, optimizer_.control()});
      add_gradient(device, chosen, {});
    }
  }
}

void Ppo::add_gradient(Device& device, DeviceSpan<const Index> chosen, std::span<const std::int32_t> lengths) {
  const PolicyDescription& description = policy_.description();
  const Index rows = chosen.size();
  const DeviceSpan<float> log_std_gradient = policy_.log_std_in(backward_.gradient());
  const DeviceSpan<float> log_std_gradients = log_std_gradients_.subspan(0, rows * log_std_gradient.size());
  const DeviceSpan<float> row_stats = row_stats_.subspan(0, rows * kLossStatsWidth);

  device.launch(PpoLoss{.distribution = policy_.forward(device, rollout_.observations(), chosen, lengths),
                        .values = policy_.network().output(description.value_layer, rows),
                        .actions = rollout_.actions(),
                        .old_log_probabilities = rollout_.log_probabilities(),
                        .old_values = rollout_.values(),
                        .advantages = rollout_.advantages(),
                        .standardizations = standardizations_,
                        .control = optimizer_.control(),
                        .value_weight = settings_.value_weight,
                        .entropy_weight = settings_.entropy_weight,
                        .bounds_weight = settings_.bounds_weight,
                        .ranges = policy_.device_ranges(),
                        .clip_value = settings_.clip_value,
                        .uses_ratio = settings_.uses_ratio,
                        .output_gradient = backward_.output_gradient(description.action_layer, rows),
                        .log_std_gradient = log_std_gradients,
                        .value_gradient = backward_.output_gradient(description.value_layer, rows),
                        .row_stats = row_stats});
  backward_.add(device, {rows, lengths});
  backward_.add_columns(device, log_std_gradient, log_std_gradients);
  backward_.add_columns(device, backward_.loss_stats(), row_stats);
}

UpdateStats Ppo::summarize(const UpdateControl& outcome) {
  require_finite(outcome);
  const auto measured = static_cast<double>(outcome.measured);
  metrics_ = {{{"policy_loss", outcome.stat_mean_sums[kPolicyLossStat] / measured},
               {"value_loss", outcome.stat_mean_sums[kValueLossStat] / measured},
               {"entropy", outcome.stat_mean_sums[kEntropyStat] / measured},
               {"gradient_norm", outcome.gradient_norm_sum / measured},
               {"learning_rate", outcome.learning_rate},
               {"approx_kl", outcome.stat_mean_sums[kKlStat] / measured},
               {"clip_fraction", outcome.stat_mean_sums[kClippedStat] / measured}}};
  constexpr std::size_t kRatioMetrics = 2;
  return {outcome.applied, std::span(metrics_).first(metrics_.size() - (settings_.uses_ratio ? 0 : kRatioMetrics))};
}

}  // namespace lockstep
