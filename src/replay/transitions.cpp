#include "replay/transitions.hpp"

#include <algorithm>

namespace lockstep {

Transitions::Transitions(const MemoryScope& memory, const Spaces& spaces, Index max_rows)
    : record_bytes(spaces.record_bytes()),
      action_width(spaces.action_width()),
      windows(memory.host<StepReplay::Window>("windows", {max_rows})),
      observations(memory, "observations", {max_rows, record_bytes}),
      next_observations(memory, "next_observations", {max_rows, record_bytes}),
      actions(memory, "actions", {max_rows, action_width}),
      td_targets(memory, "td_targets", {max_rows}) {}

void Transitions::gather(const StepReplay& replay, std::span<const ReplaySampler::Draw> draws, double gamma) {
  rows = std::ssize(draws);
  step_discount = static_cast<float>(gamma);
  for (Index row = 0; row < rows; ++row) {
    if (constexpr Index kAhead = 8; row + kAhead < rows) replay.prefetch(draws[row + kAhead].item);
    const StepReplay::Window window = windows[row] = replay.window(draws[row].item);
    replay.read(window.slot, window.first, 0, record(observations, row));
    replay.read(window.slot, window.first + window.steps, 0, record(next_observations, row));
    std::ranges::copy(replay.action(window.slot, window.first, 0), &actions.host[row * action_width]);
    td_targets.host[row] =
        n_step_target(window.steps, window.terminated, gamma, draws[row].importance,
                      [&](Index step) { return replay.reward(window.slot, window.first + step, 0); });
  }
}

void Transitions::upload(Device& device) const {
  observations.upload(device, rows * record_bytes);
  next_observations.upload(device, rows * record_bytes);
  actions.upload(device, rows * action_width);
  td_targets.upload(device, rows);
}

}  // namespace lockstep
