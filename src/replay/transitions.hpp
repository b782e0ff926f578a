#pragma once

#include "device/staged.hpp"
#include "kernels/critic_loss.hpp"
#include "replay/sampler.hpp"
#include "replay/step_replay.hpp"

namespace lockstep {

// A batch of one player's n-step transitions.
struct Transitions {
  Transitions(const MemoryScope& memory, const Spaces& spaces, Index max_rows);

  void gather(const StepReplay& replay, std::span<const ReplaySampler::Draw> draws, double gamma);
  void upload(Device& device) const;

  std::span<std::byte> record(const Staged<std::byte>& records, Index row) const {
    return records.host.subspan(row * record_bytes, record_bytes);
  }

  Bytes record_bytes;
  Index action_width;
  Index rows = 0;
  float step_discount = 0;  // the gamma that they were gathered with
  std::span<StepReplay::Window> windows;
  Staged<std::byte> observations;
  Staged<std::byte> next_observations;
  Staged<float> actions;
  Staged<TdTarget> td_targets;
};

}  // namespace lockstep
