#include "rollout/group_rollout.hpp"

#include <numeric>

namespace lockstep {

GroupRollout::GroupRollout(const MemoryScope& memory, const Actor& actor, const std::vector<Index>& agents,
                           std::span<const Side> sides, const TrajectorySpec& spec)
    : spec_(spec),
      envs_(actor.envs),
      members_(std::ssize(agents)),
      rows_(envs_.slots().count * members_),
      is_host_copy_(actor.is_host_copy),
      actor_(actor, agents, sides, Side::kOwn,
             {true, actor.computes_values(spec), [this](Device& device, Range rows) { store(device, rows); }}),
      trajectory_(memory.within("rollout"), actor.policy, spec, {envs_.slots().first * members_, rows_}),
      acted_(is_host_copy_ ? Trajectory(actor.memory.within("rollout"), actor.policy, spec, trajectory_.rows)
                           : trajectory_),
      truncations_(actor.memory.within("rollout/truncated"), actor.policy, envs_.group(0).count * members_, true,
                   acted_.final_values) {
  trajectory_.is_padded = true;
  trajectory_.has_values = actor.computes_values(spec);
  trajectory_.rewards = {memory, "rollout/rewards", {spec.steps, rows_}};
  trajectory_.endings = {memory, "rollout/endings", {spec.steps, rows_}};
  const MemoryScope own = actor.memory.within("rollout");
  begun_ = own.host<Index>("steps", {rows_});
  places_ = {own, "places", {rows_}};
  state_places_ = {own, "places", {actor_.states().empty() ? 0 : rows_}};
  carried_places_ = {own, "places", {rows_}};

  const MemoryScope open = own.within("unfinished");
  const Index slots = envs_.slots().count;
  const auto floats = [&](const char* name, DeviceSpan<float> like) {
    if (like.empty()) return like;
    return open.saved_device<float>(name, StateScope::kSharded, {slots, members_, like.size() / rows_});
  };
  is_open_ = open.saved_host<std::uint8_t>("flags", StateScope::kSharded, {slots, members_});
  open_rewards_ = open.saved_host<float>("rewards", StateScope::kSharded, {slots, members_});
  open_states_ = floats("recurrent_states", actor_.states());
  const Shape records = {slots, members_, actor_.observations().size() / rows_};
  carried_ = {open.saved_device<std::uint8_t>("observations", StateScope::kSharded, records).as<std::byte>(),
              floats("actions", actor_.outputs().actions), floats("log_probabilities", actor_.outputs().head_outputs)};
}

template <class T>
void GroupRollout::move(Device& device, DeviceSpan<T> own, DeviceSpan<T> all, DeviceSpan<const Index> places,
                        Range rows, bool gathers) const {
  const Bytes width = own.size_bytes() / rows_;
  if (width == 0) return;
  device.launch(MoveRows{own.template as<std::byte>().from(rows.first * width), all.template as<std::byte>(),
                         places.subspan(rows.first, rows.count), width, gathers});
}

void GroupRollout::move_steps(Device& device, const StepArrays& own, DeviceSpan<const Index> places, Range rows,
                              bool gathers) const {
  move(device, own.observations, acted_.observations, places, rows, gathers);
  move(device, own.actions, acted_.actions, places, rows, gathers);
  move(device, own.head_outputs, acted_.head_outputs, places, rows, gathers);
}

void GroupRollout::store(Device& device, Range rows) const {
  const auto upload_part = [&](const Staged<Index>& places) {
    device.upload(places.device.subspan(rows.first, rows.count), places.host.subspan(rows.first, rows.count));
  };
  upload_part(places_);
  const PolicyOutputs& outputs = actor_.outputs();
  move_steps(device, {actor_.observations(), outputs.actions, outputs.head_outputs}, places_.device, rows, false);
  move(device, outputs.values, acted_.values, places_.device, rows);
  if (open_states_.empty()) return;
  upload_part(state_places_);
  move(device, actor_.states(), acted_.recurrent_states, state_places_.device, rows);
  move(device, actor_.states(), open_states_, actor_.acting_rows(), rows);
}

void GroupRollout::queue_values(Device& device, DeviceSpan<const std::byte> records, DeviceSpan<const float> states,
                                DeviceSpan<const Index> places) const {
  if (!trajectory_.has_values) return;
  actor_.policy().act(device, records, states, {.values = actor_.outputs().values});
  move(device, actor_.outputs().values, acted_.values, places, {0, rows_});
}

void GroupRollout::capture(Device& device, GraphCapturer& capturer) {
  std::iota(places_.host.begin(), places_.host.end(), 0);
  std::iota(state_places_.host.begin(), state_places_.host.end(), 0);
  actor_.capture(device, capturer,
                 {acted_.observations.subspan(0, actor_.observations().size()),
                  acted_.actions.subspan(0, actor_.outputs().actions.size()).as<std::byte>()});
}

// An agent that carries a step over waits at the first one here, so no row takes more steps than the rollout has.
void GroupRollout::begin(Device& device) {
  std::ranges::fill(trajectory_.endings.host, Ending::kPadding);
  trajectory_.samples = 0;
  for (Index row = 0; row < rows_; ++row) {
    if (envs_.is_starting(row / members_)) is_open_[row] = 0;  // a resume has had to start its episode again
    begun_[row] = is_open_[row];
    carried_places_.host[row] = is_open_[row] != 0 ? row : -1;
  }
  if (std::ranges::count(is_open_, 1) == 0) return;
  carried_places_.upload(device);
  move_steps(device, carried_, carried_places_.device, {0, rows_}, false);
  move(device, open_states_, acted_.recurrent_states, carried_places_.device, {0, rows_});
  // Its log-probability stays that of the policy which acted, and its value is the present one's.
  queue_values(device, carried_.observations, open_states_, carried_places_.device);
}

void GroupRollout::complete(Index row, Ending ending) {
  trajectory_.endings.host[newest(row)] = ending;
  trajectory_.rewards.host[newest(row)] = clamped(open_rewards_[row], -spec_.reward_clip, spec_.reward_clip);
  ++trajectory_.samples;
  is_open_[row] = 0;
  open_rewards_[row] = 0;
}

void GroupRollout::start_turns(Device& device, Range slots) {
  actor_.observe(device, slots);
  const Range rows = actor_.rows_of(slots);
  for (Index row = rows.first; row < rows.end(); ++row) {
    const bool acts = actor_.acts(row);
    if (acts && is_open_[row] != 0) complete(row, Ending::kNone);
    const Index step = begun_[row];
    places_.host[row] = acts ? step * rows_ + row : -1;
    if (!open_states_.empty())
      state_places_.host[row] =
          acts && step % spec_.state_interval == 0 ? step / spec_.state_interval * rows_ + row : -1;
    if (!acts) continue;
    if (step == spec_.steps) fail("the environment changed whose turn it is between two steps");
    ++begun_[row];
    is_open_[row] = 1;
    open_rewards_[row] = 0;
  }
}

void GroupRollout::after_step(Device& device, Range slots) {
  const Range rows = actor_.rows_of(slots);
  const auto ending_of = [&](Index row) {
    return is_open_[row] != 0 ? envs_.agent_ending(row / members_, actor_.records().agent(row % members_))
                              : Ending::kNone;
  };
  Index truncated = 0;
  for (Index row = rows.first; row < rows.end(); ++row) truncated += ending_of(row) == Ending::kTruncated ? 1 : 0;
  truncations_.make_room(device, truncated);
  for (Index row = rows.first; row < rows.end(); ++row) {
    if (is_open_[row] != 0) open_rewards_[row] += envs_.buffers().rewards[actor_.agent_row(row)];
    const Ending ending = ending_of(row);
    if (ending == Ending::kNone) continue;
    complete(row, ending);
    if (ending == Ending::kTruncated)
      actor_.records().write_final(envs_.buffers(), row / members_, row % members_, truncations_.add(newest(row), row));
  }
  truncations_.copy_states(device, actor_.states());
}

// Either way the place after a row's last whole step then holds the observation that followed it.
void GroupRollout::end(Device& device) {
  truncations_.flush(device);
  actor_.observe(device, {0, envs_.slots().count});
  for (Index row = 0; row < rows_; ++row) {
    const bool has_next_turn = is_open_[row] != 0 && actor_.acts(row);
    if (has_next_turn) complete(row, Ending::kNone);
    places_.host[row] = has_next_turn ? newest(row) + rows_ : -1;
    carried_places_.host[row] = is_open_[row] != 0 ? newest(row) : -1;
  }
  actor_.upload_observations(device);
  places_.upload(device);
  move(device, actor_.observations(), acted_.observations, places_.device, {0, rows_});
  queue_values(device, actor_.observations(), actor_.states(), places_.device);
  if (std::ranges::count(is_open_, 1) == 0) return;
  carried_places_.upload(device);
  move_steps(device, carried_, carried_places_.device, {0, rows_}, true);
}

void GroupRollout::upload(Device& learning) const {
  trajectory_.rewards.upload(learning);
  trajectory_.endings.upload(learning);
  if (is_host_copy_) trajectory_.upload_from(learning, acted_);
}

}  // namespace lockstep
