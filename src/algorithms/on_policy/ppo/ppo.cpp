#include "algorithms/on_policy/ppo/ppo.hpp"

#include <algorithm>
#include <cmath>

namespace lockstep {
namespace {

// It follows from shapes alone, and not from the card, since it shows in the rounding.
Index max_fused_blocks(Index rows, Index totals_size) {
  constexpr Index kMaxBlocks = 264;  // two for each multiprocessor of an H100
  constexpr Index kMaxFloats = 32 * kMiB / sizeof(float);
  return std::min({divide_up(rows, Mlp::kMinTileRows), kMaxBlocks, kMaxFloats / totals_size});
}

}  // namespace

Ppo::Ppo(const RolloutContext& context, const PpoSettings& settings)
    : OnPolicyLearner(context, settings),
      settings_(settings),
      head_(dynamic_cast<const DistributionHead&>(policy().head())),
      partials_(std::clamp<Index>(minibatches().rows / 64, 1, 256)) {
  const MemoryScope batches = context.memory.within("minibatches");
  const Index deviations = policy().description().spaces.continuous_width();
  partial_sums_ = batches.device<double>("advantage_sums", {settings.updates(), partials_, 3});
  advantage_totals_ = {batches, "advantage_moments", {settings.updates(), 3}};
  standardizations_ = batches.device<Standardization>("standardizations", {settings.updates()});
  old_log_std_ = batches.device<float>("log_std", {policy().description().keeps_distribution ? deviations : 0});
  host_log_std_ = batches.pinned<float>("log_std", {deviations});

  const MemoryScope activations = context.memory.within("activations");
  const Index rows = policy().network().max_rows();
  log_std_gradients_ = activations.device<float>("log_std gradient", {rows, deviations});
  if (settings.may_fuse && !trains_on_gpu(policy().network()) && FusedMlp::suits_cpu(policy().description())) {
    cpu_mlp_.emplace(context.memory, policy().description(), policy().network());
    cpu_scratch_ = activations.device<float>("tiles", {cpu_mlp_->cpu_scratch_floats()});
  }
  if (policy().fused() == nullptr) return;
  const Index size = agent().backward.totals().size();
  block_totals_ = activations.device<float>("gradients of blocks", {max_fused_blocks(rows, size), size});
}

UpdateControl Ppo::control_at(const Position& position) const {
  return {.clip_range = settings_.clip_range.float_at(position),
          .entropy_weight = settings_.entropy_weight.float_at(position)};
}

// The mean and deviation of the advantages in every minibatch of every epoch, over all ranks, take one allreduce.
void Ppo::prepare_updates(const Runtime& runtime) {
  if (settings_.normalize_advantages) {
    runtime.device.launch(
        SumAdvantages{partial_sums_, advantages(), minibatches(), partials_, trajectory().padded_endings()});
    runtime.device.launch(TotalAdvantages{advantage_totals_.device, partial_sums_, partials_});
    runtime.reducer.all_reduce(advantage_totals_, ReduceOp::kSum);
  }
  prepare_made_up_updates(runtime.device);
  if (!old_log_std_.empty()) runtime.device.launch(Copy{old_log_std_, log_std()});
}

void Ppo::prepare_made_up_updates(Device& device) {
  if (cpu_mlp_) cpu_mlp_->sync_to_device(device);
  device.launch(StandardizeAdvantages{standardizations_, advantage_totals_.device});
}

PpoLoss Ppo::loss_of(const Records& records) const {
  const PolicyDescription& description = policy().description();
  const Network& network = policy().network();
  const Index rows = records.count;
  return {.distribution = head_.distribution(network, records),
          .values = network.output(description.value_layer, rows),
          .actions = trajectory().actions,
          .old_log_probabilities = trajectory().head_outputs,
          .old_values = trajectory().values,
          .advantages = advantages(),
          .standardizations = standardizations_,
          .control = agent().optimizer.control(),
          .value_weight = settings_.value_weight,
          .bounds_weight = settings_.bounds_weight,
          .ranges = policy().ranges(),
          .clip_value = settings_.clip_value,
          .uses_ratio = settings_.uses_ratio,
          .output_gradient = agent().backward.output_gradient(description.action_layer, rows),
          .log_std_gradient = log_std_gradients_.subspan(0, rows * std::ssize(host_log_std_)),
          .value_gradient = agent().backward.output_gradient(description.value_layer, rows),
          .row_stats = row_stats(rows),
          .head_width = head_.output_width(),
          .old_log_std = old_log_std_,
          .endings = trajectory().padded_endings()};
}

void Ppo::add_gradient(Device& device, const Records& records, const Batch& batch) const {
  const Backward& backward = agent().backward;
  const PpoLoss loss = loss_of(records);
  device.launch(loss);
  backward.add(device, batch);
  backward.add_columns(device, head_.log_std_in(policy().network(), backward.gradient()), loss.log_std_gradient);
  backward.add_columns(device, backward.loss_stats(), loss.row_stats);
}

MlpPpoGradient Ppo::fused_kernel(Device& device, const Mlp& mlp, const Records& records) const {
  const Network& network = policy().network();
  return {.mlp = mlp,
          .load = policy().loader().vector_load(device, records, network),
          .action_outputs = network.output(policy().description().action_layer, records.count),
          .values = network.output(policy().description().value_layer, records.count),
          .loss = loss_of(records),
          .block_totals = agent().backward.totals(),
          .totals_size = agent().backward.totals().size(),
          .log_std_offset = network.layout().tensors().back().offset,
          .cpu_scratch = cpu_scratch_};
}

bool Ppo::add_gradient_in_tiles(Device& device, const Records& records) const {
  if (cpu_mlp_)
    device.launch(InBlocks<MlpPpoGradient>{fused_kernel(device, cpu_mlp_->for_rows(records.count), records)});
  return cpu_mlp_.has_value();
}

void Ppo::add_fused_gradient(Device& device, const ChooseSamples& samples, const Records& records) const {
  const DeviceSpan<float> totals = agent().backward.totals();
  const Mlp mlp = policy().fused()->for_rows(records.count);
  const Index blocks = std::min(divide_up(records.count, mlp.tile_rows), block_totals_.size() / totals.size());
  if (!policy().loader().has_one_vector_load()) device.launch(samples);
  MlpPpoGradient kernel = fused_kernel(device, mlp, records);
  kernel.samples = samples;
  kernel.block_totals = block_totals_.subspan(0, blocks * totals.size());
  device.launch(InBlocks<MlpPpoGradient>{kernel});
  device.launch(SumColumns{totals, kernel.block_totals, blocks, samples.first_row > 0});
}

void Ppo::add_metrics(const UpdateControl& outcome, const Position& /*position*/, std::vector<Metric>& metrics) const {
  metrics.insert(metrics.end(), {{"policy_loss", outcome.mean(kPolicyLossStat)},
                                 {"value_loss", outcome.mean(kValueLossStat)},
                                 {"entropy", outcome.mean(kEntropyStat)}});
  if (settings_.uses_ratio)
    metrics.insert(metrics.end(),
                   {{"approx_kl", outcome.mean(kKlStat)}, {"clip_fraction", outcome.mean(kClippedStat)}});
  if (host_log_std_.empty()) return;
  double sum = 0;
  for (const float value : host_log_std_) sum += std::exp(value);
  metrics.push_back({"action_std", sum / static_cast<double>(host_log_std_.size())});
}

}  // namespace lockstep
