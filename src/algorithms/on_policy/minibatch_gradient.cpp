#include "algorithms/on_policy/minibatch_gradient.hpp"

#include <algorithm>

namespace lockstep {

MinibatchGradient::MinibatchGradient(const RolloutContext& context, const OnPolicySettings& settings,
                                     const TrainState& agent, const Minibatches& minibatches, const SampleLoss& loss)
    : settings_(settings),
      policy_(context.policy),
      trajectory_(context.trajectory),
      agent_(agent),
      minibatches_(minibatches),
      loss_(loss),
      record_bytes_(context.policy.description().spaces.record_bytes()) {
  const Network& network = policy_.network();
  const Index rows = network.max_rows();
  samples_ = context.memory.device<Index>("activations/samples", {rows});
  if (network.graph().state_width() == 0) return;

  const MemoryScope batches = context.memory.within("minibatches");
  const Index slots = minibatches.slots;
  if (network.limits().paths.cudnn_lstms != false) {
    packed_.emplace(batches, settings.updates(), settings.rollout_steps, settings.slice_steps(), slots, rows);
    return;
  }
  const Index slices = std::min(rows / settings.slice_steps(), slots);
  slice_lengths_ = batches.host<std::int32_t>("lengths", {slices});
  resets_ = batches.device<std::uint8_t>("resets", {rows});
  first_states_ = batches.device<Index>("first_states", {slices});
}

bool MinibatchGradient::can_be_captured() const {
  return !packed_ && minibatches_.rows <= CapturedGraph::kMaxChunks * samples_.size();
}

void MinibatchGradient::prepare(Device& device) {
  std::ranges::fill(slice_lengths_, static_cast<std::int32_t>(settings_.slice_steps()));
  if (packed_) packed_->pack(device, minibatches_, trajectory_.endings.device);
}

void MinibatchGradient::queue(Device& device, Index minibatch) const {
  if (trajectory_.is_padded && (packed_ || !trains_on_gpu(policy_.network()))) {
    agent_.backward.zero_gradient(device);  // since it may have no sample
  } else if (!loss_.is_fused()) {
    agent_.backward.start_gradient(device);
  }
  if (packed_) {
    add_packed_slices(device, minibatch);
    return;
  }
  if (!slice_lengths_.empty()) {
    add_slices(device);
    return;
  }
  if (trajectory_.is_padded && !trains_on_gpu(policy_.network())) {
    add_without_padding(device, minibatch);
    return;
  }
  for (Index first = 0; first < minibatches_.rows; first += samples_.size()) {
    const ChooseSamples samples{samples_.subspan(0, minibatches_.rows - first), minibatches_, first,
                                agent_.optimizer.control()};
    if (loss_.is_fused()) {
      loss_.add_fused_gradient(device, samples, records_of(samples.chosen));
    } else {
      device.launch(samples);
      add_samples(device, samples.chosen, {samples.chosen.size()});
    }
  }
}

// Where agents take turns, most rows are padding. A GPU takes them too, since a graph has one shape.
void MinibatchGradient::add_without_padding(Device& device, Index minibatch) const {
  const std::span<Index> samples = host_view(samples_);
  Index count = 0;
  for (Index row = 0; row < minibatches_.rows; ++row) {
    const Index sample = minibatches_.sample(minibatch, row);
    if (trajectory_.endings.host[sample] != Ending::kPadding) samples[count++] = sample;
    if (count < samples_.size() && (count == 0 || row + 1 < minibatches_.rows)) continue;
    add_samples(device, samples_.subspan(0, count), {.rows = count, .ragged = count < samples_.size()});
    count = 0;
  }
}

void MinibatchGradient::add_packed_slices(Device& device, Index minibatch) const {
  for (Index number = 0; number < packed_.value().chunks(); ++number) {
    const PackedSlices::Chunk chunk = packed_.value().chunk(minibatch, number);
    if (chunk.samples.empty()) continue;
    policy_.network().load_states(device, trajectory_.recurrent_states, chunk.first_states.size(), chunk.first_states);
    add_samples(device, chunk.samples,
                {.rows = chunk.samples.size(), .lengths = chunk.lengths, .ragged = chunk.has_gaps});
  }
}

void MinibatchGradient::add_slices(Device& device) const {
  const Index slots = minibatches_.slots;
  for (Index first = 0; first < slots; first += first_states_.size()) {
    const Index count = std::min(first_states_.size(), slots - first);
    const Index rows = count * settings_.slice_steps();
    const ChooseSlices slices{samples_.subspan(0, rows),
                              resets_.subspan(0, rows),
                              first_states_.subspan(0, count),
                              minibatches_,
                              {first, count},
                              trajectory_.endings.device,
                              agent_.optimizer.control()};
    device.launch(slices);
    policy_.network().load_states(device, trajectory_.recurrent_states, count, slices.first_states);
    add_samples(device, slices.chosen, {.rows = rows, .lengths = slice_lengths_.first(count), .resets = slices.resets});
  }
}

Records MinibatchGradient::records_of(DeviceSpan<const Index> samples) const {
  return {trajectory_.observations, record_bytes_, samples.size(), samples};
}

void MinibatchGradient::add_samples(Device& device, DeviceSpan<const Index> samples, const Batch& batch) const {
  const Records records = records_of(samples);
  if (loss_.add_gradient_in_tiles(device, records)) return;
  policy_.loader().load(device, records, policy_.network());
  policy_.network().forward(device, batch);
  loss_.add_gradient(device, records, batch);
}

}  // namespace lockstep
