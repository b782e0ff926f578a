#include "rollout/collector.hpp"

#include <algorithm>

#include "rollout/act_and_step.hpp"

namespace lockstep {
namespace {

// A CPU that waits for its only slot's worker has time for the learner's pass through a separate value network. It
// takes several steps at once, so that the pass costs no more on a core that the worker shares. With more slots the
// workers fill the cores, and one pass afterwards on all threads is faster.
Index steps_valued_together(const Actor& actor, const TrajectorySpec& spec) {
  constexpr Index kSteps = 32;
  const bool learns_on_cpu = !actor.is_host_copy && !is_for_gpu(actor.policy.network().limits().paths);
  const bool lacks_values = spec.keeps_steps && spec.needs_values && !actor.computes_values(spec);
  return learns_on_cpu && lacks_values && actor.envs.has_workers() && actor.envs.slots().count == 1 ? kSteps : 0;
}

}  // namespace

Collector::Collector(const MemoryScope& memory, const Actor& actor, const TrajectorySpec& spec)
    : spec_(spec),
      policy_(actor.policy),
      envs_(actor.envs),
      players_(envs_.spaces().players),
      rows_(envs_.slots().count * players_),
      record_bytes_(envs_.spaces().record_bytes()),
      action_width_(envs_.spaces().action_width()),
      states_(actor.memory, policy_.description().graph, envs_),
      is_host_copy_(actor.is_host_copy),
      computes_values_(actor.computes_values(spec)),
      steps_valued_together_(steps_valued_together(actor, spec)),
      captures_(actor.can_capture(players_)) {
  const MemoryScope own = actor.memory.within("actors");
  const Index head_width = policy_.head().output_width();
  if (spec.keeps_steps) declare_trajectory(memory.within("rollout"), actor.memory.within("rollout"));
  if (envs_.on_device() != nullptr) {
    device_rollout_.emplace(own, policy_, envs_, states_, spec, trajectory_,
                            truncations_ ? truncations_->steps() : TruncatedSteps{}, computes_values_);
    return;
  }
  host_actions_ = own.pinned<float>("policy_actions", {rows_, action_width_});
  if (spec.downloads_head_outputs) host_head_outputs_ = own.pinned<float>("head_outputs", {rows_, head_width});
  if (spec.has_row_epsilons) {
    epsilons_ = {own, "epsilons", {rows_}};
    own.save("epsilons", StateScope::kSharded, epsilons_.host, {envs_.slots().count, players_});
  }
  if (captures_) cursors_ = {own, "step/cursors", {envs_.groups(), 2}};
  if (captures_ || !spec.keeps_steps) {
    one_step_.observations = own.device<std::byte>("step/observations", {rows_, record_bytes_});
    one_step_.actions = own.device<float>("step/actions", {rows_, action_width_});
    if ((spec.keeps_steps && spec.needs_values) || spec.downloads_head_outputs)
      one_step_.head_outputs = own.device<float>("step/head_outputs", {rows_, head_width});
    if (computes_values_) one_step_.values = own.device<float>("step/values", {rows_});
  }
}

void Collector::declare_trajectory(const MemoryScope& learning, const MemoryScope& acting) {
  const bool on_host = envs_.on_device() == nullptr;
  const Shape steps = {spec_.steps, rows_};
  const Range rows{envs_.slots().first * players_, rows_};
  trajectory_ = {learning, policy_, spec_, rows};
  trajectory_.has_values = computes_values_ || steps_valued_together_ > 0;
  if (on_host) {
    trajectory_.rewards = {learning, "rewards", steps};
    trajectory_.endings = {learning, "endings", steps};
  } else {
    trajectory_.rewards.device = learning.device<float>("rewards", steps);
    trajectory_.endings.device = learning.device<Ending>("endings", steps);
  }
  acted_ = is_host_copy_ ? Trajectory(acting, policy_, spec_, rows) : trajectory_;
  if (!spec_.needs_values) return;
  // The host can value its list when it is full, and the device needs room for all that a rollout can have.
  const Index capacity = on_host ? envs_.group(0).count * players_
                                 : rows_ * divide_up(spec_.steps, envs_.env_spec().min_truncated_length());
  truncations_.emplace(acting.within("truncated"), policy_, capacity, on_host, acted_.final_values);
}

Collector::StepArrays Collector::arrays_at(const Trajectory& trajectory, Index step, Range slots) const {
  StepArrays arrays{at(trajectory.observations, step, slots, record_bytes_),
                    {.actions = at(trajectory.actions, step, slots, action_width_)}};
  if (!trajectory.head_outputs.empty())
    arrays.outputs.head_outputs = at(trajectory.head_outputs, step, slots, policy_.head().output_width());
  if (computes_values_) arrays.outputs.values = at(trajectory.values, step, slots);
  return arrays;
}

Collector::StepArrays Collector::arrays_for_acting(Index step, Range slots) const {
  StepArrays arrays = spec_.keeps_steps ? arrays_at(acted_, step, slots) : arrays_at(one_step_, 0, slots);
  arrays.outputs.next_states = states_.rows(slots);
  return arrays;
}

void Collector::queue_policy(Device& device, const StepArrays& arrays, Range slots, ActMode mode, RandomKey key) const {
  const EpisodeKeys& episodes = envs_.keys();
  key.seed = acting_seed(episodes);
  key.first_row = (episodes.first_slot + slots.first) * players_;
  Exploration exploration{key, spec_.noise};
  if (mode == ActMode::kExplore) {
    device.upload(envs_.of_slots(epsilons_.device, slots), envs_.of_slots(epsilons_.host, slots));
    exploration.epsilons = envs_.of_slots(epsilons_.device, slots);
  }
  device.upload(arrays.observations, envs_.of_slots(envs_.buffers().observations, slots));
  policy_.act(device, arrays.observations, states_.rows(slots), arrays.outputs, mode, exploration);
  device.download(envs_.of_slots(host_actions_, slots), arrays.outputs.actions);
  if (spec_.downloads_head_outputs)
    device.download(envs_.of_slots(host_head_outputs_, slots), arrays.outputs.head_outputs);
}

void Collector::queue_for_graph(Device& device, Index group) const {
  const Range slots = envs_.group(group);
  const DeviceSpan<Index> cursor = cursors_.device.subspan(2 * group, 2);
  device.upload(cursor, cursors_.host.subspan(2 * group, 2));
  StepArrays arrays = arrays_at(one_step_, 0, slots);
  arrays.outputs.next_states = states_.rows(slots);
  queue_policy(device, arrays, slots, ActMode::kExplore, {.step_on_device = cursor.from(1)});
  if (!spec_.keeps_steps) return;
  const auto store = [&]<class T>(DeviceSpan<T> all_steps, DeviceSpan<T> step) {
    const Index width = step.size() / (slots.count * players_);
    if (width == 0) return;
    device.launch(StoreStep<T>{all_steps.from(slots.first * players_ * width), rows_ * width, cursor, step});
  };
  store(acted_.observations, arrays.observations);
  store(acted_.actions, arrays.outputs.actions);
  store(acted_.head_outputs, arrays.outputs.head_outputs);
  store(acted_.values, arrays.outputs.values);
}

void Collector::capture_step(Device& device, GraphCapturer& capturer, Index group) {
  const Range slots = envs_.group(group);
  const Index last = spec_.steps - 1;
  const StepArrays arrays = arrays_for_acting(last, slots);
  const DeviceSpan<float> states = states_.rows(slots);
  std::ranges::fill(cursors_.host.subspan(2 * group, 2), last);
  capturer.warm_up(
      device, graphs_.at(group),
      {"an acting step",
       [&] { queue_for_graph(device, group); },
       {arrays.observations, arrays.outputs.actions.as<std::byte>(), arrays.outputs.head_outputs.as<std::byte>(),
        arrays.outputs.values.as<std::byte>(), states.as<std::byte>()},
       std::as_writable_bytes(envs_.of_slots(host_actions_, slots)),
       [&] { device.launch(FillNormal{states}); }});
}

void Collector::capture(Device& device, GraphCapturer& capturer, const EpisodeKeys& keys) {
  if (!captures_) return;
  envs_.set_keys(keys);
  device.launch(FillNormal{policy_.network().parameters(), 0.05F});
  const Network::FrozenWeights frozen(policy_.network(), device);
  if (device_rollout_) {
    device_rollout_->capture(device, capturer, keys);
    return;
  }
  const std::span<std::byte> observations = envs_.buffers().observations;
  make_up_records(observations);
  for (Index group = 0; group < envs_.groups(); ++group) capture_step(device, capturer, group);
  device.synchronize();
  std::ranges::fill(observations, std::byte{0});
}

void Collector::warm_up(Device& device) {
  const Network::FrozenWeights frozen(policy_.network(), device);
  for (Index group = 0; group < envs_.groups(); ++group) {
    const Range slots = envs_.group(group);
    StepArrays arrays = arrays_for_acting(0, slots);
    arrays.outputs.next_states = {};
    if (device_rollout_) {
      policy_.act(device, arrays.observations, states_.rows(), arrays.outputs);
    } else {
      queue_policy(device, arrays, slots, ActMode::kExplore, {});
    }
  }
  device.synchronize();
}

void Collector::collect(Device& device, ActMode mode, Index first_step, StepObserver& observer) {
  // On a CPU, one pass does not repay laying the weights out.
  std::optional<Network::FrozenWeights> frozen;
  if (spec_.steps > 1 || is_for_gpu(policy_.network().limits().paths)) frozen.emplace(policy_.network(), device);
  observer.before_rollout();
  if (device_rollout_) {
    device_rollout_->queue(device, first_step);
    if (truncations_) truncations_->queue_values(device);
    queue_last_values(device);
    return;
  }
  act_and_step(
      device, envs_, spec_.steps,
      [&](Index group, Index step) { start_step(device, group, mode, step, first_step, observer); },
      [&](Index group, Index step) { send_step(device, group, step, first_step, observer); },
      [&](Index group, Index step) { receive_step(device, group, step, observer); });
  if (spec_.keeps_steps) keep_last_observations(device);
}

void Collector::start_step(Device& device, Index group, ActMode mode, Index step, Index first_step,
                           StepObserver& observer) {
  const Range slots = envs_.group(group);
  states_.reset_at_episode_starts(device, slots);
  observer.before_act(device, slots, first_step + step);
  if (spec_.keeps_steps && states_.width() > 0 && step % spec_.state_interval == 0) {
    device.launch(
        Copy{at(acted_.recurrent_states, step / spec_.state_interval, slots, states_.width()), states_.rows(slots)});
  }
  if (mode == ActMode::kExplore && graphs_.at(group).is_captured()) {
    cursors_.host[2 * group] = step;
    cursors_.host[2 * group + 1] = first_step + step;
    graphs_.at(group).launch(device);
  } else {
    queue_policy(device, arrays_for_acting(step, slots), slots, mode, {.step = first_step + step});
  }
  if (spec_.updates_normalizer) policy_.loader().observe(envs_.of_slots(envs_.buffers().observations, slots));
}

void Collector::send_step(Device& device, Index group, Index step, Index first_step, StepObserver& observer) {
  const Range slots = envs_.group(group);
  const std::span<float> actions = envs_.of_slots(envs_.buffers().actions, slots);
  std::ranges::copy(envs_.of_slots(host_actions_, slots), actions.begin());
  policy_.scale_actions(actions);
  std::ranges::copy(actions, envs_.of_slots(envs_.buffers().greedy_actions, slots).begin());
  observer.before_step(device, slots, first_step + step);
  envs_.send(slots);
  const Index together = steps_valued_together_;
  if (together > 0 && (step + 1) % together == 0) queue_values(device, {step + 1 - together, together});
}

void Collector::receive_step(Device& device, Index group, Index step, StepObserver& observer) {
  const Range slots = envs_.group(group);
  if (spec_.keeps_steps) {
    envs_.receive(slots, [this, step](Range part) { keep_outcome(part, step); });
    if (spec_.keeps_final_observations) keep_final_observations(device, slots, step);
    if (truncations_) keep_truncations(device, slots, step);
  } else {
    envs_.receive(slots);
  }
  observer.after_step(slots);
}

void Collector::keep_outcome(Range slots, Index step) const {
  for (Index slot = slots.first; slot < slots.end(); ++slot) {
    const Ending ending = envs_.ending(slot);
    for (Index row = slot * players_; row < (slot + 1) * players_; ++row) {
      trajectory_.endings.host[step * rows_ + row] = ending;
      trajectory_.rewards.host[step * rows_ + row] =
          clamped(envs_.buffers().rewards[row], -spec_.reward_clip, spec_.reward_clip);
    }
  }
}

void Collector::keep_final_observations(Device& device, Range slots, Index step) {
  for (Index slot = slots.first; slot < slots.end(); ++slot) {
    if (!envs_.done(slot)) continue;
    device.upload(at(acted_.final_observations, step, slots, record_bytes_),
                  envs_.of_slots(envs_.buffers().final_observations, slots));
    return;
  }
}

void Collector::keep_truncations(Device& device, Range slots, Index step) {
  Index needed = 0;
  for (Index slot = slots.first; slot < slots.end(); ++slot)
    needed += envs_.ending(slot) == Ending::kTruncated ? players_ : 0;
  if (needed == 0) return;
  Truncations& truncations = truncations_.value();
  truncations.make_room(device, needed);
  for (Index row = slots.first * players_; row < slots.end() * players_; ++row) {
    if (envs_.ending(row / players_) != Ending::kTruncated) continue;
    std::ranges::copy(envs_.buffers().final_observations.subspan(row * record_bytes_, record_bytes_),
                      truncations.add(step * rows_ + row, row).begin());
  }
  truncations.copy_states(device, states_.rows());
}

void Collector::keep_last_observations(Device& device) {
  const Range all{0, envs_.slots().count};
  if (truncations_) truncations_->flush(device);
  states_.reset_at_episode_starts(device, all);
  device.upload(at(acted_.observations, spec_.steps, all, record_bytes_), envs_.buffers().observations);
  queue_last_values(device);
}

// A recurrent policy has the states of only the newest step.
void Collector::queue_values(Device& device, Range steps) const {
  const Range rows{steps.first * rows_, steps.count * rows_};
  policy_.act(device, acted_.observations.subspan(rows.first * record_bytes_, rows.count * record_bytes_),
              states_.rows(), {.values = acted_.values.subspan(rows.first, rows.count)});
}

void Collector::queue_last_values(Device& device) const {
  if (!trajectory_.has_values) return;
  const Index left = steps_valued_together_ > 0 ? spec_.steps % steps_valued_together_ : 0;
  queue_values(device, {spec_.steps - left, left + 1});
}

void Collector::finish_trajectory(Device& learning, StepObserver& observer) {
  if (!spec_.keeps_steps) return;
  if (!device_rollout_) upload_trajectory(learning);
  observer.queue_after_rollout(learning);
  learning.synchronize();
  if (device_rollout_) envs_.add_device_totals();
}

void Collector::upload_trajectory(Device& learning) const {
  trajectory_.rewards.upload(learning);
  trajectory_.endings.upload(learning);
  if (is_host_copy_) trajectory_.upload_from(learning, acted_);
}

}  // namespace lockstep
