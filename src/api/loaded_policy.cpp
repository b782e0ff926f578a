#include "api/loaded_policy.hpp"

#include "device/cpu/cpu_device.hpp"

namespace lockstep {

LoadedPolicy::Parts::Parts(const MemoryScope& memory, const PolicyDescription& description, Index rows)
    : policy(memory, description, {rows, 0}),
      files(memory),
      records(memory.device<std::byte>("records", {rows, description.spaces.record_bytes()})),
      actions(memory.device<float>("actions", {rows, description.spaces.action_width()})),
      states(memory.device<float>("states", {rows, description.graph.state_width()})) {}

LoadedPolicy::LoadedPolicy(const StoredPolicy& stored, Index rows) : device_(make_cpu_device()) {
  memory_ =
      RankMemory::make(*device_, [&](const MemoryScope& memory) { parts_.emplace(memory, stored.description, rows); });
  Parts& parts = parts_.value();
  stored.load(parts.policy, *device_, parts.files);
}

void LoadedPolicy::act(std::span<const std::byte> records, std::span<float> actions) {
  const Parts& parts = parts_.value();
  device_->upload(parts.records, records);
  parts.policy.act(*device_, parts.records, parts.states, {.actions = parts.actions, .next_states = parts.states});
  device_->download(actions, parts.actions);
  device_->synchronize();
  parts.policy.scale_actions(actions);
  spaces().clip_to_bounds(actions);
}

void LoadedPolicy::reset_state(Index row) {
  const Index width = parts_.value().policy.description().graph.state_width();
  device_->launch(Fill{parts_.value().states.subspan(row * width, width), 0});
}

}  // namespace lockstep
