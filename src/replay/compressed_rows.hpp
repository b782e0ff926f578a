#pragma once

#include "memory/memory_layout.hpp"

namespace lockstep {

// Each slot's rows, compressed with LZ4 in a ring of a fixed number of bytes. Rows are numbered from the first that a
// slot ever wrote, and are written in order.
class CompressedRows {
 public:
  // The ring has `bytes_per_row` for each of `rows`, and at least room for `min_rows` that do not compress at all.
  CompressedRows(const MemoryScope& memory, Index slots, Index rows, Bytes row_bytes, Bytes bytes_per_row,
                 Index min_rows);

  // Room for a row, which put() takes and get() fills.
  std::span<std::byte> plain() const { return plain_; }
  // Returns the rows that it has pushed out.
  Range put(Index slot, Index row);
  std::span<const std::byte> get(Index slot, Index row) const;

  Index oldest(Index slot) const { return oldest_[slot]; }

 private:
  char* at(Index slot, Index position) const;

  Index rows_;
  Bytes ring_bytes_;
  std::span<std::uint8_t> rings_;
  std::span<Index> starts_;  // counted as if the ring never wrapped
  std::span<std::int32_t> sizes_;
  std::span<Index> oldest_;
  std::span<std::byte> plain_;
  std::span<char> compressed_;
  std::span<std::byte> state_;
};

}  // namespace lockstep
