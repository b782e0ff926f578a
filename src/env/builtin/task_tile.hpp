#pragma once

#include <algorithm>
#include <array>

#include "kernels/tasks/task_slots.hpp"

namespace lockstep {

// Some slots of a task with one number for an action, a column each, so that they step in vectors. Each gets the bits
// that TaskSlots::step() would give it.
template <class Rules>
struct TaskTile {
  static constexpr Index kSlots = 8;
  static constexpr Index kStateSize = std::tuple_size_v<typename Rules::State>;
  static constexpr Index kObservationSize = std::tuple_size_v<typename Rules::Observation>;

  // Steps up to kSlots of a TaskSlots on the host.
  template <class Slots>
  void step(const Slots& all, Range own) {
    for (Index i = 0; i < own.count; ++i) {
      actions[i] = all.buffers.actions[own.first + i];
      for (Index k = 0; k < kStateSize; ++k) states[k][i] = all.states[(own.first + i) * kStateSize + k];
    }
    advance(all.rules);
    for (Index i = 0, slot = own.first; i < own.count; ++i, ++slot) {
      typename Rules::State state;
      for (Index k = 0; k < kStateSize; ++k) all.states[slot * kStateSize + k] = state[k] = states[k][i];
      if (all.finish_step(slot, state, {rewards[i], terminated[i] != 0})) continue;
      auto* record = reinterpret_cast<float*>(&all.buffers.observations[slot * all.record_bytes]);
      for (Index k = 0; k < kObservationSize; ++k) record[k] = observations[k][i];
    }
  }

  void advance(const Rules& rules);  // task_tile.cpp compiles it for each task

  std::array<std::array<double, kSlots>, kStateSize> states = {};
  std::array<std::array<float, kSlots>, kObservationSize> observations = {};
  std::array<float, kSlots> actions = {};
  std::array<double, kSlots> rewards = {};
  std::array<double, kSlots> terminated = {};
};

}  // namespace lockstep
