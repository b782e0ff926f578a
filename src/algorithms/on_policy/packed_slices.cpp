#include "algorithms/on_policy/packed_slices.hpp"

#include <algorithm>
#include <numeric>

namespace lockstep {

PackedSlices::PackedSlices(const MemoryScope& memory, Index minibatches, Index steps, Index slice, Index slots,
                           Index max_rows)
    : minibatches_(minibatches), slice_(slice), slots_(slots), slots_per_chunk_(std::min(max_rows / slice, slots)) {
  const Shape all = {minibatches, slice, slots};
  order_ = memory.pinned<std::int32_t>("order", all);
  endings_ = memory.pinned<Ending>("endings", {steps, slots});
  runs_ = memory.host<Run>("runs", {slots_per_chunk_, slice});
  counts_ = memory.host<Index>("sequence_counts", {minibatches, chunks()});
  lengths_ = memory.host<std::int32_t>("lengths", all);
  host_samples_ = memory.pinned<Index>("samples", all);
  host_first_states_ = memory.pinned<Index>("first_states", all);
  samples_ = memory.device<Index>("samples", all);
  first_states_ = memory.device<Index>("first_states", all);
}

Range PackedSlices::rows_of(Index minibatch, Index number) const {
  const Index first_slot = number * slots_per_chunk_;
  return {(minibatch * slots_ + first_slot) * slice_, std::min(slots_per_chunk_, slots_ - first_slot) * slice_};
}

void PackedSlices::pack(Device& device, const Minibatches& minibatches, DeviceSpan<const Ending> endings) {
  device.download(endings_, endings);
  device.download(order_, minibatches.order);
  device.synchronize();
  for (Index minibatch = 0; minibatch < minibatches_; ++minibatch) {
    for (Index number = 0; number < chunks(); ++number) pack_chunk(minibatch, number);
  }
  device.upload(samples_, host_samples_);
  device.upload(first_states_, host_first_states_);
}

void PackedSlices::pack_chunk(Index minibatch, Index number) {
  const Range rows = rows_of(minibatch, number);
  Index count = 0;
  Index samples = 0;
  for (Index i = 0; i < rows.count / slice_; ++i) {
    const Index slot = number * slots_per_chunk_ + i;
    const Index first_step = order_[minibatch * slice_ * slots_ + slot];
    for (Index step = first_step; step < first_step + slice_; ++step) {
      const Index sample = step * slots_ + slot;
      if (endings_[sample] == Ending::kPadding) break;
      ++samples;
      if (step == first_step) {
        runs_[count++] = {sample, 0, first_step / slice_ * slots_ + slot};
      } else if (endings_[sample - slots_] != Ending::kNone) {
        runs_[count++] = {sample, 0, -1};
      }
      ++runs_[count - 1].length;
    }
  }
  const std::span<Run> runs = runs_.first(count);
  std::ranges::sort(runs, {}, [](const Run& run) { return std::pair(-run.length, run.first_sample); });

  counts_[minibatch * chunks() + number] = count;
  for (Index i = 0; i < count; ++i) {
    lengths_[rows.first + i] = static_cast<std::int32_t>(runs[i].length);
    host_first_states_[rows.first + i] = runs[i].first_state;
  }
  for (Index step = 0, row = rows.first; row < rows.first + samples; ++step) {
    for (Index i = 0; i < count && step < runs[i].length; ++i)
      host_samples_[row++] = runs[i].first_sample + step * slots_;
  }
}

PackedSlices::Chunk PackedSlices::chunk(Index minibatch, Index number) const {
  const Range rows = rows_of(minibatch, number);
  const Index count = counts_[minibatch * chunks() + number];
  const std::span<const std::int32_t> lengths = lengths_.subspan(rows.first, count);
  const Index samples = std::reduce(lengths.begin(), lengths.end(), Index{0});
  return {samples_.subspan(rows.first, samples), first_states_.subspan(rows.first, count), lengths,
          samples < rows.count};
}

}  // namespace lockstep
