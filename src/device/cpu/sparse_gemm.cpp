#include "device/cpu/sparse_gemm.hpp"

#include <algorithm>

#include "device/cpu/sparse_rows.hpp"

namespace lockstep {
namespace {

constexpr Index kMaxRows = 256;
constexpr Index kFewRows = 16;  // too few to pay for a copy of `right`

// Up to kMaxRows rows, and one block of the depth. On a copy, which no store can change.
void multiply_block(const GemmView view) {
  std::array<SparseRow, kMaxRows> all;  // NOLINT(*-member-init): filled when used
  alignas(64) SparseBlockCopy copy;     // NOLINT(*-member-init): likewise
  const auto rows = std::span(all).first(view.rows);
  for (Index row = 0; row < view.rows; ++row) rows[row].values = view.left.address(row, 0);
  if (view.left.column_stride == 1) {
    mark_nonzero(rows, view.depth);
  } else {
    mark_nonzero_columns(rows, view.depth, view.left.column_stride);
  }
  const bool in_place =
      view.right.column_stride == 1 && (view.rows <= kFewRows || view.right.row_stride < 2 * kSparseBlock);
  for (Index column = 0; column < view.columns; column += kSparseBlock) {
    for (Index row = 0; row < view.rows; ++row) rows[row].sums = view.output.address(row, column);
    const Strided right = view.right.from(0, column);
    multiply_sparse_rows(rows, view.left.column_stride, in_place ? right : copy_sparse_block(right, view.depth, copy),
                         view.output.from(0, column));
  }
}

}  // namespace

// What is too small for this is too small for oneDNN, so a short batch needs no library that the plan has left out.
bool suits_sparse(Index rows, Index columns, Index depth, bool right_transposed) {
  return columns % kSparseBlock == 0 && depth > kFewRows && (!right_transposed || rows > kFewRows);
}

void multiply_sparse(const GemmView& view) {
  constexpr Index kMaxColumns = 4 * kSparseBlock;  // so that the sums stay in the second-level cache
  const Index parts = divide_up(view.rows, kMaxRows);
  for (Index part = 0; part < parts; ++part) {
    for (Index column = 0; column < view.columns; column += kMaxColumns) {
      const GemmView own =
          view.block(share_of(view.rows, part, parts), {column, std::min(kMaxColumns, view.columns - column)});
      for (Index step = 0; step < view.depth; step += kSparseBlock)
        multiply_block(own.part({step, std::min(kSparseBlock, view.depth - step)}));
    }
  }
}

}  // namespace lockstep
