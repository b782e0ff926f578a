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

VectorEnv::VectorEnv(const MemoryScope& memory, const EnvSpec& env_spec, Range slots, const EnvResources& resources,
                     bool on_device, ActingBatches batches)
    : env_spec_(env_spec),
      spaces_(env_spec.spaces()),
      slots_(slots),
      batches_(on_device ? ActingBatches::kWhole : batches),
      has_workers_(env_spec.has_workers()),
      record_bytes_(spaces_.record_bytes()),
      floats_(float_entries(spaces_)),
      totals_(memory.host<EpisodeTotals>("actors/episode_totals", {on_device ? 1 : slots.count})),
      restarted_(memory.host<std::uint8_t>("actors/restarted", {slots.count})) {
  if (on_device) {
    on_device_.emplace(memory, env_spec, slots, resources);
    return;
  }
  buffers_ = StepBuffers::declare(memory.within("actors"), spaces_, slots.count);
  environment_ = env_spec.make(memory.within("environment"), slots, buffers_, resources);
  returns_ = memory.saved_host<double>("actors/episode_return", StateScope::kSharded, {slots.count});
  lengths_ = memory.saved_host<Index>("actors/episode_length", StateScope::kSharded, {slots.count});
  starting_ = memory.saved_host<std::uint8_t>("actors/starting", StateScope::kSharded, {slots.count});
  last_returns_ = memory.host<double>("actors/last_return", {slots.count});
  last_lengths_ = memory.host<Index>("actors/last_length", {slots.count});
  if (!env_spec.shares_rewards())
    agent_returns_.emplace(memory.within("actors"), buffers_, slots.count, spaces_.agent_count());
}

Environment& VectorEnv::environment() {
  if (!environment_) fail("internal error: these environments step on the device");
  return *environment_;
}

void VectorEnv::open(ThreadPool& threads, Device& device) {
  device_ = &device;
  on_device_ ? on_device_->open(device) : environment_->open(threads);
}

void VectorEnv::prepare_to_save() {
  if (environment_) environment_->prepare_to_save();
}

Bytes VectorEnv::process_bytes() const {
  if (!on_device_) return environment_->process_bytes();
  return on_device_->remote() != nullptr ? on_device_->remote()->process_bytes() : 0;
}

void VectorEnv::reset(const EpisodeKeys& keys) {
  keys_ = keys;
  if (on_device_) {
    on_device_->reset(*device_, keys);
    return;
  }
  environment_->reset(keys);
  for (Index slot = 0; slot < slots_.count; ++slot) forget_episode(slot);
  progress().step();
  check_numbers({0, slots_.count});
}

void VectorEnv::resume(const EpisodeKeys& keys) {
  keys_ = keys;
  std::ranges::fill(restarted_, env_spec_.resumes_episodes() ? 0 : 1);
  if (on_device_) {
    on_device_->resume(*device_, keys);
    return;
  }
  environment_->resume(keys);
  for (Index slot = 0; slot < slots_.count; ++slot) {
    if (!environment_->restart_cause(slot).empty()) restarted_[slot] = 1;
    if (restarted_[slot] != 0) forget_episode(slot);
  }
}

std::string_view VectorEnv::restart_cause() const {
  const auto first = std::ranges::find(restarted_, 1);
  return first == restarted_.end() || !environment_ ? "" : environment_->restart_cause(first - restarted_.begin());
}

void VectorEnv::set_progress(const TrainingProgress& progress) {
  if (!on_device_) {
    environment_->set_progress(progress);
  } else if (RemoteDeviceEnvironment* remote = on_device_->remote()) {
    remote->set_progress(progress);
  }
}

void VectorEnv::check_numbers(Range slots) const {
  const Index agents = spaces_.agent_count();
  const auto refuse = [&](Index slot, Index what) {
    refuse_step(spaces_, slots_.first + slot, {lengths_[slot] + 1, what});
  };
  for (Index slot = slots.first; slot < slots.end(); ++slot) {
    for (Index row = slot * spaces_.players; row < (slot + 1) * spaces_.players; ++row) {
      for (const FloatEntry& entry : floats_) {
        const auto is_finite = [&](std::span<const std::byte> records) {
          const std::byte* first = &records[row * record_bytes_ + entry.offset];
          return entry.is_double ? are_finite<double>(first, entry.count) : are_finite<float>(first, entry.count);
        };
        if (!is_finite(buffers_.observations) || (done(slot) && !is_finite(buffers_.final_observations)))
          refuse(slot, entry.number);
      }
    }
    for (Index row = slot * agents; row < (slot + 1) * agents; ++row) {
      if (!std::isfinite(buffers_.rewards[row])) refuse(slot, SlotFault::kReward);
    }
  }
}

void VectorEnv::forget_episode(Index slot) {
  returns_[slot] = 0;
  lengths_[slot] = 0;
  starting_[slot] = 1;
  if (agent_returns_) agent_returns_->forget_episode(slot);
  buffers_.terminated[slot] = buffers_.truncated[slot] = 0;
}

void VectorEnv::send(Range slots) {
  spaces_.clip_to_bounds(of_slots(buffers_.actions, slots));
  if (!has_workers_) return;
  if (batches_ != ActingBatches::kHalves) {
    environment_->send(slots);
  } else if (slots.end() == slots_.count) {
    environment_->send({0, slots_.count});  // so that each worker is woken once
  }
}

void VectorEnv::receive(Range slots, const std::function<void(Range)>& after) {
  const auto finish = [this, &after](Range part) {
    check_numbers(part);
    tally(part);
    if (after) after(part);
  };
  if (has_workers_) {
    environment_->receive(slots);
    finish(slots);
  } else {
    environment_->step(slots, finish);
  }
  progress().step();
}

void VectorEnv::tally(Range slots) const {
  for (Index slot = slots.first; slot < slots.end(); ++slot) {
    if (agent_returns_) {
      returns_[slot] = agent_returns_->add_step(slot, ended(slot)).value_or(0);
    } else {
      returns_[slot] += buffers_.rewards[slot * spaces_.players];
    }
    ++lengths_[slot];
    starting_[slot] = done(slot) ? 1 : 0;
    if (!ended(slot)) continue;
    last_returns_[slot] = std::exchange(returns_[slot], 0);
    last_lengths_[slot] = std::exchange(lengths_[slot], 0);
    totals_[slot] += {1, last_returns_[slot], static_cast<double>(last_lengths_[slot]),
                      static_cast<double>(buffers_.succeeded[slot])};
  }
}

void VectorEnv::take_info_totals(std::span<InfoTotal> totals) {
  if (!on_device_) {
    environment_->take_info_totals(totals);
  } else if (RemoteDeviceEnvironment* remote = on_device_->remote()) {
    remote->take_info_totals(totals);
  }
}

EpisodeTotals VectorEnv::take_totals() {
  EpisodeTotals all;
  for (EpisodeTotals& own : totals_) all += std::exchange(own, {});
  return all;
}

}  // namespace lockstep
