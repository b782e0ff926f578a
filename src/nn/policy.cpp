#include "nn/policy.hpp"

#include <algorithm>

namespace lockstep {
namespace {

Index deviation_count(const PolicyDescription& description) {
  return description.deterministic ? 0 : description.spaces.continuous_width();
}

std::vector<FreeParameter> free_parameters(const PolicyDescription& description) {
  if (deviation_count(description) == 0) return {};
  return {{"log_std", deviation_count(description), description.initial_log_std}};
}

}  // namespace

Policy::Policy(const MemoryScope& memory, PolicyDescription description, WorkspaceLimits limits)
    : description_(std::move(description)),
      record_bytes_(description_.spaces.record_bytes()),
      action_width_(description_.spaces.action_width()),
      state_width_(description_.graph.state_width()),
      network_(memory, description_.graph, free_parameters(description_), limits),
      loader_(memory, description_) {
  const std::vector<ActionSpec>& heads = description_.spaces.actions;
  const Shape uses = {std::ranges::count_if(heads, [](const ActionSpec& head) { return !head.used_by.empty(); }),
                      heads.front().size};
  const Shape ranges = {description_.maps_actions() ? action_width_ : 0};
  const MemoryScope own = memory.within("actors");
  host_heads_ = own.pinned<HeadLayout>("heads", {std::ssize(heads)});
  heads_ = own.device<HeadLayout>("heads", {std::ssize(heads)});
  host_uses_ = own.pinned<std::uint8_t>("uses", uses);
  uses_ = own.device<std::uint8_t>("uses", uses);
  host_ranges_ = own.pinned<ActionRange>("ranges", ranges);
  ranges_ = own.device<ActionRange>("ranges", ranges);
}

void Policy::lay_out_heads() {
  const Spaces& spaces = description_.spaces;
  HeadLayout next{.log_std = 0, .uses = 0};
  for (Index i = 0; i < std::ssize(host_heads_); ++i) {
    const ActionSpec& head = spaces.actions[i];
    const bool continuous = head.kind == ActionSpec::Kind::kContinuous;
    const auto size = static_cast<std::int32_t>(head.size);
    host_heads_[i] = {size,
                      next.output,
                      next.action,
                      continuous ? next.log_std : -1,
                      head.masked ? static_cast<std::int32_t>(spaces.mask_offset(i)) : -1,
                      head.used_by.empty() ? -1 : next.uses};
    for (const Index function : head.used_by) host_uses_[next.uses + function] = 1;
    if (description_.maps_actions()) {
      for (Index j = 0; j < head.width(); ++j) host_ranges_[next.action + j] = description_.action_range(head, j);
    }
    next.output += size;
    next.action += continuous ? size : 1;
    next.log_std += continuous ? size : 0;
    next.uses += head.used_by.empty() ? 0 : host_heads_.front().size;
  }
}

void Policy::sync_to_device(Device& device) {
  lay_out_heads();
  device.upload(heads_, host_heads_);
  device.upload(uses_, host_uses_);
  device.upload(ranges_, host_ranges_);
  loader_.sync_to_device(device);
  device.synchronize();
}

DeviceSpan<float> Policy::log_std_in(DeviceSpan<float> flat) const {
  return deviation_count(description_) > 0 ? network_.layout().tensors().back().in(flat) : DeviceSpan<float>();
}

ActionDistribution Policy::distribution(const Records& records) const {
  return {.heads = heads_,
          .outputs = network_.output(description_.action_layer, records.count),
          .output_width = description_.graph[description_.action_layer].width,
          .action_width = action_width_,
          .log_std = log_std_in(network_.parameters()),
          .records = records,
          .uses = uses_};
}

void Policy::choose(Device& device, const Records& chunk, Index first, const Acting& wanted) const {
  const DeviceSpan<float> actions = wanted.actions.from(first * action_width_);
  if (description_.deterministic) {
    return device.launch(ScaleActions{actions, network_.output(description_.action_layer, chunk.count), ranges_});
  }
  Exploration exploration = wanted.exploration.value_or(Exploration{});
  exploration.first_slot += first;
  device.launch(
      ChooseActions{distribution(chunk), exploration, actions,
                    wanted.log_probabilities.empty() ? DeviceSpan<float>() : wanted.log_probabilities.from(first),
                    wanted.exploration.has_value()});
  if (ranges_.empty() || !wanted.log_probabilities.empty()) return;
  device.launch(ScaleActions{actions, actions.subspan(0, chunk.count * action_width_), ranges_});
}

void Policy::scale_samples(std::span<float> action_rows) const {
  for (Index column = 0; column < std::ssize(host_ranges_); ++column) {
    const ActionRange range = host_ranges_[column];
    for (Index at = column; at < std::ssize(action_rows); at += action_width_)
      action_rows[at] = range.middle + range.half * action_rows[at];
  }
}

void Policy::act(Device& device, DeviceSpan<const std::byte> records, const Acting& wanted) const {
  const Index rows = records.size() / record_bytes_;
  for (Index first = 0; first < rows; first += network_.max_rows()) {
    const Records chunk{records.from(first * record_bytes_), record_bytes_,
                        std::min(rows - first, network_.max_rows())};
    const DeviceSpan<float> states = wanted.states.from(first * state_width_);
    loader_.load(device, chunk, network_);
    network_.load_states(device, states, chunk.count);
    if (wanted.actions.empty() || wanted.values.empty()) {
      network_.forward_to(device, wanted.actions.empty() ? description_.value_layer : description_.action_layer,
                          {chunk.count});
    } else {
      network_.forward(device, {chunk.count});
    }
    if (!wanted.values.empty()) {
      device.launch(
          Copy{wanted.values.subspan(first, chunk.count), network_.output(description_.value_layer, chunk.count)});
    }
    if (wanted.actions.empty()) continue;
    choose(device, chunk, first, wanted);
    network_.store_states(device, states, chunk.count);
  }
}

ActionDistribution Policy::forward(Device& device, DeviceSpan<const std::byte> records, DeviceSpan<const Index> chosen,
                                   std::span<const std::int32_t> lengths) const {
  const Records batch{records, record_bytes_, chosen.size(), chosen};
  loader_.load(device, batch, network_);
  network_.forward(device, {batch.count, lengths});
  return distribution(batch);
}

}  // namespace lockstep
