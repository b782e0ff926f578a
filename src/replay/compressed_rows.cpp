#include "replay/compressed_rows.hpp"

#include <lz4hc.h>

#include <algorithm>

#include "core/error.hpp"
#include "core/units.hpp"

namespace lockstep {
namespace {

// On Atari's frames the higher levels take far longer, and save 4% more.
constexpr int kLevel = 4;

Bytes largest_compressed(Bytes bytes) {
  if (bytes > LZ4_MAX_INPUT_SIZE)
    bad_input("an observation of {} is too large for replay.compress", format_bytes(bytes));
  return LZ4_compressBound(static_cast<int>(bytes));
}

}  // namespace

// One more of the largest rows, since a row does not wrap.
CompressedRows::CompressedRows(const MemoryScope& memory, Index slots, Index rows, Bytes row_bytes, Bytes bytes_per_row,
                               Index min_rows)
    : rows_(rows),
      ring_bytes_(std::max(element_count({rows, bytes_per_row}), (min_rows + 1) * largest_compressed(row_bytes))),
      rings_(memory.saved_host<std::uint8_t>("compressed/observations", StateScope::kReplay, {slots, ring_bytes_})),
      starts_(memory.saved_host<Index>("compressed/starts", StateScope::kReplay, {slots, rows})),
      sizes_(memory.saved_host<std::int32_t>("compressed/sizes", StateScope::kReplay, {slots, rows})),
      oldest_(memory.saved_host<Index>("compressed/oldest", StateScope::kReplay, {slots})),
      plain_(memory.host<std::byte>("compressed/row", {row_bytes})),
      compressed_(memory.host<char>("compressed/row", {largest_compressed(row_bytes)})),
      state_(memory.host<std::byte>("compressed/LZ4 state", {LZ4_sizeofStateHC()})) {}

char* CompressedRows::at(Index slot, Index position) const {
  return reinterpret_cast<char*>(&rings_[slot * ring_bytes_ + position % ring_bytes_]);
}

Range CompressedRows::put(Index slot, Index row) {
  const int size =
      LZ4_compress_HC_extStateHC(state_.data(), reinterpret_cast<const char*>(plain_.data()), compressed_.data(),
                                 static_cast<int>(plain_.size()), static_cast<int>(compressed_.size()), kLevel);
  if (size <= 0) fail("LZ4 could not compress an observation");
  const auto place = [&](Index number) { return slot * rows_ + number % rows_; };
  Index start = row > 0 ? starts_[place(row - 1)] + sizes_[place(row - 1)] : 0;
  if (start % ring_bytes_ + size > ring_bytes_) start = round_up(start, ring_bytes_);

  const Index first = std::max(oldest_[slot], row + 1 - rows_);
  Index& oldest = oldest_[slot] = first;
  while (oldest < row && starts_[place(oldest)] < start + size - ring_bytes_) ++oldest;
  std::copy_n(compressed_.data(), size, at(slot, start));
  starts_[place(row)] = start;
  sizes_[place(row)] = size;
  return {first, oldest - first};
}

std::span<const std::byte> CompressedRows::get(Index slot, Index row) const {
  const Index place = slot * rows_ + row % rows_;
  const bool is_within_ring = starts_[place] >= 0 && starts_[place] % ring_bytes_ + sizes_[place] <= ring_bytes_;
  if (!is_within_ring || LZ4_decompress_safe(at(slot, starts_[place]), reinterpret_cast<char*>(plain_.data()),
                                             sizes_[place], static_cast<int>(plain_.size())) != std::ssize(plain_)) {
    fail("a compressed observation in the replay is damaged");
  }
  return plain_;
}

}  // namespace lockstep
