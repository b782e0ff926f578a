#include "rollout/vector_env.hpp"

#include <algorithm>
#include <cmath>

#include "core/progress.hpp"
#include "core/text.hpp"

namespace lockstep {

namespace {

// Without a branch for each, so that it vectorises.
template <class T>
bool are_finite(const std::byte* first, Index count) {
  int bad = 0;
  for (const T value : std::span(reinterpret_cast<const T*>(first), count))
    bad |= value - value != 0 ? 1 : 0;  // NOLINT(misc-redundant-expression): NaN unless finite
  return bad == 0;
}

}  // namespace

VectorEnv::VectorEnv(const MemoryScope& memory, const EnvSpec& env_spec, Range slots, const EnvResources& resources)
    : env_spec_(env_spec),
      spaces_(env_spec.spaces()),
      slots_(slots),
      groups_(resources.groups),
      record_bytes_(spaces_.record_bytes()),
      buffers_(StepBuffers::declare(memory.within("actors"), spaces_, slots.count)),
      environment_(env_spec.make(memory.within("environment"), slots, buffers_, resources)),
      returns_(memory.saved_host<double>("actors/episode_return", StateScope::kSharded, {slots.count})),
      lengths_(memory.saved_host<Index>("actors/episode_length", StateScope::kSharded, {slots.count})),
      starting_(memory.saved_host<std::uint8_t>("actors/starting", StateScope::kSharded, {slots.count})),
      last_returns_(memory.host<double>("actors/last_return", {slots.count})),
      last_lengths_(memory.host<Index>("actors/last_length", {slots.count})) {
  for (Index number = 0; const ObservationEntry& entry : env_spec.spaces().observations) {
    const Bytes offset = spaces_.entry_offset(number++);
    if (entry.type == DType::kFloat32 || entry.type == DType::kFloat64)
      floats_.push_back({&entry, offset, element_count(entry.shape)});
  }
}

void VectorEnv::reset(const EpisodeKeys& keys) {
  keys_ = keys;
  environment_->reset(keys);
  forget_episodes();
  check_numbers({0, slots_.count});
}

void VectorEnv::resume(const EpisodeKeys& keys) {
  keys_ = keys;
  environment_->resume(keys);
  if (!env_spec_.resumes_episodes()) forget_episodes();
}

void VectorEnv::check_numbers(Range slots) const {
  progress().step();
  const auto refuse = [&](Index slot, const char* what, const std::string& name) {
    fail(
        "the environment gave {}{} that is NaN or infinite, in slot {} at step {} of its episode; nothing was learned "
        "from it or saved",
        what, printable(name), slots_.first + slot, lengths_[slot] + 1);
  };
  for (Index slot = slots.first; slot < slots.end(); ++slot) {
    for (Index row = slot * spaces_.players; row < (slot + 1) * spaces_.players; ++row) {
      for (const Floats& floats : floats_) {
        const auto is_finite = [&](std::span<const std::byte> records) {
          const std::byte* first = &records[row * record_bytes_ + floats.offset];
          return floats.entry->type == DType::kFloat32 ? are_finite<float>(first, floats.count)
                                                       : are_finite<double>(first, floats.count);
        };
        if (!is_finite(buffers_.observations) || (done(slot) && !is_finite(buffers_.final_observations)))
          refuse(slot, "an observation ", floats.entry->name);
      }
      if (!std::isfinite(buffers_.rewards[row])) refuse(slot, "a reward", "");
    }
  }
}

void VectorEnv::forget_episodes() {
  std::ranges::fill(returns_, 0);
  std::ranges::fill(lengths_, 0);
  std::ranges::fill(starting_, 1);
  std::ranges::fill(buffers_.terminated, 0);
  std::ranges::fill(buffers_.truncated, 0);
}

void VectorEnv::step(Range slots) {
  if (before_step_) before_step_();
  spaces_.clip_to_bounds(of_slots(buffers_.actions, slots));
  environment_->send(slots);
  environment_->receive(slots);
  check_numbers(slots);
  for (Index slot = slots.first; slot < slots.end(); ++slot) {
    returns_[slot] += buffers_.rewards[slot * spaces_.players];
    ++lengths_[slot];
    starting_[slot] = done(slot) ? 1 : 0;
    if (!ended(slot)) continue;
    last_returns_[slot] = std::exchange(returns_[slot], 0);
    last_lengths_[slot] = std::exchange(lengths_[slot], 0);
    totals_.count += 1;
    totals_.successes += buffers_.succeeded[slot];
    totals_.returns += last_returns_[slot];
    totals_.lengths += static_cast<double>(last_lengths_[slot]);
  }
}

}  // namespace lockstep
