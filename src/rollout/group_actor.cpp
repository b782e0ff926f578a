#include "rollout/group_actor.hpp"

#include <numeric>

namespace lockstep {

GroupActor::GroupActor(const Actor& actor, const std::vector<Index>& agents, std::span<const Side> sides, Side side,
                       Keeping keeping)
    : policy_(actor.policy),
      envs_(actor.envs),
      records_(envs_.spaces(), policy_.description().spaces, agents),
      sides_(sides),
      side_(side),
      keeping_(std::move(keeping)),
      members_(std::ssize(agents)),
      agents_(envs_.spaces().agent_count()),
      rows_(envs_.slots().count * members_),
      steps_while_waiting_(policy_.description().spaces.players > 1),
      captures_(actor.can_capture(members_)) {
  const MemoryScope memory = actor.memory.within("actors");
  const Spaces& spaces = policy_.description().spaces;
  const Index state_width = policy_.description().graph.state_width();
  observations_ = {memory, "observations", {rows_, spaces.record_bytes()}};
  acting_rows_ = {memory, "acting_rows", {rows_}};
  steps_ = {memory, "steps", {envs_.groups()}};
  outputs_ = {memory.device<float>("actions", {rows_, spaces.action_width()}),
              memory.device<float>("head_outputs", {keeping_.head_outputs ? rows_ : 0, policy_.head().output_width()}),
              memory.device<float>("values", {keeping_.values ? rows_ : 0}),
              memory.device<float>("next_states", {rows_, state_width})};
  host_actions_ = memory.pinned<float>("actions", {rows_, spaces.action_width()});
  if (state_width == 0) return;
  states_ =
      memory.saved_device<float>("recurrent_state", StateScope::kSharded, {envs_.slots().count, members_, state_width});
  cleared_ = {memory, "cleared", {rows_}};
}

void GroupActor::capture(Device& device, GraphCapturer& capturer, const std::vector<DeviceSpan<std::byte>>& results) {
  if (!captures_) return;
  device.launch(FillNormal{policy_.network().parameters(), 0.05F});
  const Network::FrozenWeights frozen(policy_.network(), device);
  make_up_records(observations_.host);
  std::iota(acting_rows_.host.begin(), acting_rows_.host.end(), 0);
  for (Index group = 0; group < envs_.groups(); ++group) {
    const Range rows = rows_of(envs_.group(group));
    GraphCapturer::Trial trial{"a group's acting step", [&] { queue(device, group, ActMode::kExplore); }, results,
                               std::as_writable_bytes(part(host_actions_, rows)),
                               [&] { device.launch(FillNormal{states_}); }};
    for (const DeviceSpan<float> array : {outputs_.actions, outputs_.head_outputs, outputs_.values, states_})
      trial.results.push_back(part(array, rows).as<std::byte>());
    capturer.warm_up(device, graphs_.at(group), trial);
  }
  device.synchronize();
}

void GroupActor::warm_up(Device& device) const {
  const Network::FrozenWeights frozen(policy_.network(), device);
  for (Index group = 0; group < envs_.groups(); ++group) {
    const Range rows = rows_of(envs_.group(group));
    policy_.act(device, part(observations_.device, rows), part(states_, rows),
                {.actions = part(outputs_.actions, rows), .values = part(outputs_.values, rows)});
  }
  device.synchronize();
}

void GroupActor::observe(Device& device, Range slots) const {
  const Range rows = rows_of(slots);
  bool clears = false;
  for (Index row = rows.first; row < rows.end(); ++row) {
    const Index slot = row / members_;
    const AgentStatus status = status_of(envs_.buffers(), agent_row(row));
    records_.write(envs_.buffers(), slot, row % members_, part(observations_.host, {row, 1}));
    acting_rows_.host[row] = plays(row) && (steps_while_waiting_ || status == AgentStatus::kActing) ? row : -1;
    if (states_.empty()) continue;
    cleared_.host[row] = envs_.is_starting(slot) || (status == AgentStatus::kAbsent && !steps_while_waiting_) ? 1 : 0;
    clears = clears || cleared_.host[row] != 0;
  }
  if (!clears) return;
  device.upload(part(cleared_.device, rows), part(cleared_.host, rows));
  device.launch(ClearRows{part(states_, rows), part(cleared_.device, rows), states_.size() / rows_});
}

void GroupActor::queue(Device& device, Index slot_group, ActMode mode) const {
  const Range rows = rows_of(envs_.group(slot_group));
  const DeviceSpan<Index> step = steps_.device.subspan(slot_group, 1);
  device.upload(step, steps_.host.subspan(slot_group, 1));
  device.upload(part(observations_.device, rows), part(observations_.host, rows));
  // Every group numbers its rows from 0, so each needs a seed of its own.
  constexpr std::uint64_t kSeedsApart = 0x9E3779B97F4A7C15;
  const RandomKey key{.seed = acting_seed(envs_.keys()) + kSeedsApart * static_cast<std::uint64_t>(records_.agent(0)),
                      .first_row = envs_.keys().first_slot * members_ + rows.first,
                      .step_on_device = step};
  const PolicyOutputs outputs{part(outputs_.actions, rows), part(outputs_.head_outputs, rows),
                              part(outputs_.values, rows), part(outputs_.next_states, rows)};
  policy_.act(device, part(observations_.device, rows), part(states_, rows), outputs, mode, {key});
  device.download(part(host_actions_, rows), outputs.actions);
  if (!states_.empty()) device.upload(part(acting_rows_.device, rows), part(acting_rows_.host, rows));
  if (keeping_.store) keeping_.store(device, rows);
  if (states_.empty()) return;
  device.launch(MoveRows{outputs.next_states.as<std::byte>(), states_.as<std::byte>(), part(acting_rows_.device, rows),
                         states_.size_bytes() / rows_});
}

void GroupActor::queue_actions(Device& device, Index slot_group, ActMode mode, Index step) const {
  steps_.host[slot_group] = step;
  graphs_.at(slot_group).run(device, [&] { queue(device, slot_group, mode); });
}

// Also for those who wait, since an environment may want the one option that their mask allows.
void GroupActor::deliver(Range slots) const {
  const Range rows = rows_of(slots);
  policy_.scale_actions(part(host_actions_, rows));
  for (Index row = rows.first; row < rows.end(); ++row) {
    if (!plays(row)) continue;
    for (const std::span<float> actions : {envs_.buffers().actions, envs_.buffers().greedy_actions})
      records_.deliver(part(host_actions_, {row, 1}), row / members_, row % members_, actions);
  }
}

}  // namespace lockstep
