#include "rollout/sampling_actors.hpp"

#include <algorithm>

namespace lockstep {

namespace {

// As when the two share a trunk.
bool value_costs_little_more(const PolicyDescription& description) {
  return std::ranges::count_if(description.graph.layers(), [&](const LayerSpec& layer) {
           return layer.inputs == description.graph[description.value_layer].inputs;
         }) > 1;
}

}  // namespace

Trajectory Trajectory::declare(const MemoryScope& memory, const PolicyDescription& policy, Index steps, Index slice,
                               Index slots) {
  return {memory.device<std::byte>("observations", {steps + 1, slots, policy.spaces.record_bytes()}),
          memory.device<float>("actions", {steps, slots, policy.spaces.action_width()}),
          memory.device<float>("log_probabilities", {steps, slots}),
          memory.device<float>("values", {steps + 1, slots}),
          memory.device<float>("final_values", {steps, slots}),
          memory.device<float>("recurrent_states", {steps / slice, slots, policy.graph.state_width()})};
}

SamplingActors::SamplingActors(const ActingSide& side, const Trajectory& trajectory, Index slice, std::uint64_t seed)
    : policy_(side.policy),
      envs_(side.envs),
      trajectory_(trajectory),
      seed_(seed),
      slots_(envs_.slots().count),
      steps_(trajectory.log_probabilities.size() / slots_),
      slice_(slice),
      record_bytes_(envs_.spaces().record_bytes()),
      action_width_(envs_.spaces().action_width()),
      states_(side.memory, policy_.description().graph, envs_),
      gives_values_(states_.width() > 0 || (!side.is_apart && value_costs_little_more(policy_.description()))),
      records_(side.can_capture()),
      final_observations_(side.memory.device<std::byte>("rollout/final_observations", {slots_, record_bytes_})) {
  if (!records_) return;
  const MemoryScope own = side.memory.within("actors/step");
  one_step_ = {own.device<std::byte>("observations", {slots_, record_bytes_}),
               own.device<float>("actions", {slots_, action_width_}), own.device<float>("log_probabilities", {slots_}),
               own.device<float>("values", {slots_})};
  cursors_ = {own, "cursors", {envs_.groups(), 2}};
}

void SamplingActors::act(Device& device, const Trajectory& into, Index step, Range slots, Exploration exploration,
                         DeviceSpan<float> states) const {
  const DeviceSpan<std::byte> records = at(into.observations, step, slots, record_bytes_);
  const DeviceSpan<float> actions = at(into.actions, step, slots, action_width_);
  exploration.seed = seed_;
  exploration.first_slot = envs_.slots().first + slots.first;
  device.upload(records, envs_.buffers().observations.subspan(slots.first * record_bytes_, records.size()));
  policy_.act(device, records,
              {.actions = actions,
               .log_probabilities = at(into.log_probabilities, step, slots),
               .exploration = exploration,
               .values = gives_values_ ? at(into.values, step, slots) : DeviceSpan<float>(),
               .states = states});
  device.download(envs_.buffers().actions.subspan(slots.first * action_width_, actions.size()), actions);
}

void SamplingActors::act_at_cursor(Device& device, Index group) const {
  const Range slots = envs_.group(group);
  const DeviceSpan<Index> cursor = cursors_.device.subspan(2 * group, 2);
  device.upload(cursor, cursors_.host.subspan(2 * group, 2));
  act(device, one_step_, 0, slots, {.further_steps = cursor.from(1)}, {});
  const auto store = [&]<class T>(DeviceSpan<T> Trajectory::*array, Index width) {
    device.launch(StoreStep<T>{(trajectory_.*array).from(slots.first * width), slots_ * width, cursor,
                               at(one_step_.*array, 0, slots, width)});
  };
  store(&Trajectory::observations, record_bytes_);
  store(&Trajectory::actions, action_width_);
  store(&Trajectory::log_probabilities, 1);
  if (gives_values_) store(&Trajectory::values, 1);
}

void SamplingActors::queue(Device& device, Index group, Index step, Index step_of_run) {
  const Range slots = envs_.group(group);
  states_.forget_ended(device, slots);
  if (states_.width() > 0 && step % slice_ == 0) {
    device.launch(Copy{at(trajectory_.slice_states, step / slice_, slots, states_.width()), states_.rows(slots)});
  }
  if (records_) std::ranges::copy(std::array{step, step_of_run}, &cursors_.host[2 * group]);
  graphs_.at(group).run(device,
                        [&] { act(device, trajectory_, step, slots, {.step = step_of_run}, states_.rows(slots)); });
  policy_.loader().observe(envs_.of_slots(envs_.buffers().observations, slots));
}

void SamplingActors::take(Device& device, Range slots, Index step) {
  policy_.scale_samples(envs_.of_slots(envs_.buffers().actions, slots));
  envs_.note_greedy(slots);
  envs_.step(slots);
  bool any_truncated = false;
  for (Index slot = slots.first; slot < slots.end(); ++slot)
    any_truncated = any_truncated || envs_.ending(slot) == Ending::kTruncated;
  if (!any_truncated) return;
  // Valued now, because keeping them all would double the rollout.
  const DeviceSpan<std::byte> records = envs_.of_slots(final_observations_, slots);
  device.upload(records, envs_.of_slots(envs_.buffers().final_observations, slots));
  policy_.act(device, records, {.values = at(trajectory_.final_values, step, slots), .states = states_.rows(slots)});
}

void SamplingActors::conclude(Device& device) {
  const Range all{0, slots_};
  const DeviceSpan<std::byte> records = at(trajectory_.observations, steps_, all, record_bytes_);
  states_.forget_ended(device);
  device.upload(records, envs_.buffers().observations);
  if (gives_values_)
    policy_.act(device, records, {.values = at(trajectory_.values, steps_, all), .states = states_.rows()});
}

void SamplingActors::warm_up(Device& device, GraphCapturer& capturer) {
  const Network::FrozenWeights frozen(policy_.network(), device);
  for (Index group = 0; group < envs_.groups(); ++group) {
    const Range slots = envs_.group(group);
    if (!records_) {
      // On the slices' states, which mean nothing between rollouts.
      act(device, trajectory_, 0, slots, {}, at(trajectory_.slice_states, 0, slots, states_.width()));
      continue;
    }
    const Index last = steps_ - 1;
    std::ranges::copy(std::array{last, last}, &cursors_.host[2 * group]);
    capturer.warm_up(device, graphs_.at(group),
                     {"an acting step",
                      [&] { act_at_cursor(device, group); },
                      {at(trajectory_.observations, last, slots, record_bytes_),
                       at(trajectory_.actions, last, slots, action_width_).as<std::byte>(),
                       at(trajectory_.log_probabilities, last, slots).as<std::byte>(),
                       at(trajectory_.values, last, slots).as<std::byte>()},
                      std::as_writable_bytes(envs_.of_slots(envs_.buffers().actions, slots))});
  }
  device.synchronize();
}

}  // namespace lockstep
