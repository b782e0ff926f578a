#pragma once

#include <array>
#include <span>

#include "kernels/step_arrays.hpp"

namespace lockstep {

struct Outcome {
  double reward = 0;
  bool terminated = false;
  bool succeeded = false;  // read if the episode ends here
};

// The slots of a one-player simulation whose state is a few doubles, on the host or on the device. `Rules` supplies
// State, start(random), advance(state, action), and observe(state, record) or, for one vector of floats,
// observe(state).
template <class Rules, class Buffers, class Doubles, class Counts>
struct TaskSlots {
  using State = typename Rules::State;
  static constexpr Index kStateSize = std::tuple_size_v<State>;

  Rules rules;
  Index time_limit = 0;
  Index action_width = 0;
  Bytes record_bytes = 0;
  Buffers buffers;
  Doubles states;
  Counts episodes;
  Counts steps;
  EpisodeKeys keys = {};

  LOCKSTEP_HOST_DEVICE void reset(Index slot) const {
    episodes[slot] = 0;
    store(slot, next_episode(slot));
  }

  // Writes the observation of a state that has been restored.
  LOCKSTEP_HOST_DEVICE void resume(Index slot) const { store(slot, load(slot)); }

  LOCKSTEP_HOST_DEVICE void step(Index slot) const {
    State state = load(slot);
    const Outcome outcome = rules.advance(state, row_of(buffers.actions, slot, action_width));
    if (!finish_step(slot, state, outcome)) store(slot, state);
  }

  // Returns whether the episode has ended. Then the next has been stored, and otherwise nothing.
  LOCKSTEP_HOST_DEVICE bool finish_step(Index slot, const State& state, const Outcome& outcome) const {
    const bool truncated = ++steps[slot] >= time_limit;
    buffers.rewards[slot] = static_cast<float>(outcome.reward);
    buffers.terminated[slot] = outcome.terminated ? 1 : 0;
    buffers.truncated[slot] = truncated ? 1 : 0;
    buffers.succeeded[slot] = outcome.succeeded ? 1 : 0;
    if (!outcome.terminated && !truncated) return false;
    observe(state, row_of(buffers.final_observations, slot, record_bytes));
    store(slot, next_episode(slot));
    return true;
  }

  LOCKSTEP_HOST_DEVICE State load(Index slot) const {
    State state;
    for (Index i = 0; i < kStateSize; ++i) state[i] = states[slot * kStateSize + i];
    return state;
  }

 private:
  template <class Array>
  LOCKSTEP_HOST_DEVICE static auto row_of(Array all, Index slot, Index width) {
    return std::span(&all[slot * width], static_cast<std::size_t>(width));
  }

  LOCKSTEP_HOST_DEVICE State next_episode(Index slot) const {
    Random random(keys.seed, keys.purpose, keys.first_slot + slot, episodes[slot]++);
    steps[slot] = 0;
    return rules.start(random);
  }

  LOCKSTEP_HOST_DEVICE void store(Index slot, const State& state) const {
    for (Index i = 0; i < kStateSize; ++i) states[slot * kStateSize + i] = state[i];
    observe(state, row_of(buffers.observations, slot, record_bytes));
  }

  LOCKSTEP_HOST_DEVICE void observe(const State& state, std::span<std::byte> record) const {
    if constexpr (requires { Rules::observe(state); }) {
      auto* numbers = reinterpret_cast<float*>(record.data());
      for (const double value : Rules::observe(state)) *numbers++ = static_cast<float>(value);
    } else {
      rules.observe(state, record);
    }
  }
};

template <class Rules>
using DeviceTaskSlots = TaskSlots<Rules, DeviceStepBuffers, DeviceSpan<double>, DeviceSpan<Index>>;

enum class TaskCall { kReset, kResume, kStep };

// A thread takes a slot.
template <class Rules>
struct StepTask {
  static constexpr bool kForGpus = true;

  DeviceTaskSlots<Rules> slots;
  TaskCall call = TaskCall::kStep;
  ScaleActions scale = {};

  Extent extent() const { return {1, slots.steps.size()}; }
  LOCKSTEP_HOST_DEVICE void operator()(Index /*row*/, Index slot) const {
    if (call == TaskCall::kReset) {
      slots.reset(slot);
    } else if (call == TaskCall::kResume) {
      slots.resume(slot);
    } else {
      for (Index column = 0; column < slots.action_width; ++column) scale(slot, column);
      slots.step(slot);
    }
  }
};

}  // namespace lockstep
