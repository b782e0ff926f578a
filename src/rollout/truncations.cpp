#include "rollout/truncations.hpp"

#include <algorithm>

namespace lockstep {

Truncations::Truncations(const MemoryScope& memory, const Policy& policy, Index capacity, bool from_host,
                         DeviceSpan<float> final_values)
    : policy_(policy), final_values_(final_values) {
  const Bytes record_bytes = policy.description().spaces.record_bytes();
  const Index state_width = policy.description().graph.state_width();
  steps_ = {memory.device<std::byte>("observations", {capacity, record_bytes}),
            memory.device<float>("states", {capacity, state_width}), memory.device<Index>("samples", {capacity})};
  values_ = memory.device<float>("values", {capacity});
  if (!from_host) return;
  host_observations_ = memory.pinned<std::byte>("observations", {capacity, record_bytes});
  host_samples_ = memory.pinned<Index>("samples", {capacity});
  if (state_width > 0) state_rows_ = {memory, "state_rows", {capacity}};
}

// All places, used or not, so that the batch has one shape.
void Truncations::queue_values(Device& device) const {
  policy_.act(device, steps_.observations, steps_.states, {.values = values_});
  device.launch(Scatter{final_values_, steps_.samples, values_});
}

void Truncations::make_room(Device& device, Index count) {
  if (count_ + count > values_.size()) {
    flush(device);
    device.synchronize();
  }
  first_added_ = count_;
}

std::span<std::byte> Truncations::add(Index sample, Index row) {
  const Bytes record_bytes = std::ssize(host_observations_) / values_.size();
  host_samples_[count_] = sample;
  if (!state_rows_.host.empty()) state_rows_.host[count_] = row;
  return host_observations_.subspan(count_++ * record_bytes, record_bytes);
}

void Truncations::copy_states(Device& device, DeviceSpan<const float> states) {
  const Index width = policy_.description().graph.state_width();
  const Index added = count_ - first_added_;
  if (width == 0 || added == 0) return;
  const DeviceSpan<Index> rows = state_rows_.device.subspan(first_added_, added);
  device.upload(rows, state_rows_.host.subspan(first_added_, added));
  device.launch(CopyRows{.target = steps_.states.from(first_added_ * width),
                         .target_stride = width,
                         .source = states,
                         .source_stride = width,
                         .rows = added,
                         .width = width,
                         .chosen = rows});
}

void Truncations::flush(Device& device) {
  if (count_ == 0) return;
  const Bytes bytes = std::ssize(host_observations_) / values_.size() * count_;
  std::ranges::fill(host_samples_.subspan(std::exchange(count_, 0)), -1);
  device.upload(steps_.observations.subspan(0, bytes), host_observations_.first(bytes));
  device.upload(steps_.samples, host_samples_);
  queue_values(device);
}

}  // namespace lockstep
