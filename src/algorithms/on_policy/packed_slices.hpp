#pragma once

#include "device/device.hpp"
#include "memory/memory_layout.hpp"

namespace lockstep {

// The minibatches of a recurrent policy. Each holds one slice of every slot, and is cut into sequences where episodes
// ended. A chunk is as many whole slices as fit in the network.
class PackedSlices {
 public:
  struct Chunk {
    DeviceSpan<const Index> samples;       // packed
    DeviceSpan<const Index> first_states;  // of each sequence: a row of the trajectory's recurrent states, or -1
    std::span<const std::int32_t> lengths;
    bool has_gaps = false;  // where the trajectory has padding
  };

  PackedSlices(const MemoryScope& memory, Index minibatches, Index steps, Index slice, Index slots, Index max_rows);

  Index chunks() const { return divide_up(slots_, slots_per_chunk_); }
  // Packs every minibatch of an iteration, from their shuffled steps.
  void pack(Device& device, const Minibatches& minibatches, DeviceSpan<const Ending> endings);
  Chunk chunk(Index minibatch, Index number) const;

 private:
  struct Run {
    Index first_sample;
    Index length;
    Index first_state;
  };

  Range rows_of(Index minibatch, Index number) const;
  void pack_chunk(Index minibatch, Index number);

  Index minibatches_;
  Index slice_;
  Index slots_;
  Index slots_per_chunk_;
  std::span<std::int32_t> order_;
  std::span<Ending> endings_;
  std::span<Run> runs_;
  std::span<Index> counts_;
  std::span<std::int32_t> lengths_;
  std::span<Index> host_samples_;
  std::span<Index> host_first_states_;
  DeviceSpan<Index> samples_;
  DeviceSpan<Index> first_states_;
};

}  // namespace lockstep
