#pragma once

#include <array>
#include <cstdint>
#include <span>

#include "device/cpu/cpu_device.hpp"
#include "device/cpu/gemm_view.hpp"

// About half of a ReLU layer's outputs are 0, and of the gradient behind it. After training it is often 80% or more.
// These products skip them, a block of 64 steps of the depth by 64 columns at a time. A row's sums depend on no other
// row, and are added in the order of the depth.
namespace lockstep {

inline constexpr Index kSparseBlock = 64;

// With AVX-512 a dense product may be twice as fast already, and the gain is unknown.
inline bool skips_zeros(VectorSet set) { return set == VectorSet::kAvx2; }

// One row of a product, within a block.
struct SparseRow {
  const float* values;
  float* sums;
  std::uint64_t nonzero;  // a bit for each value
};

// Sets `nonzero` from each row's first `steps` values.
void mark_nonzero(std::span<SparseRow> rows, Index steps);
// The same for rows that are neighbouring columns of a matrix, whose steps are `stride` apart.
void mark_nonzero_columns(std::span<SparseRow> rows, Index steps, Index stride);

// Copies a block of the right operand, whose steps would push each other out of the cache or whose columns have gaps.
// One of its strides is 1.
using SparseBlockCopy = std::array<float, kSparseBlock * kSparseBlock>;
Strided copy_sparse_block(Strided right, Index steps, SparseBlockCopy& copy);

// A block of the right operand that lies in images: for each step, two runs of floats.
struct PatchRuns {
  static constexpr Index kRun = kSparseBlock / 2;

  std::array<const float*, kSparseBlock> steps = {};
  Index second_run = kRun;  // from the first
};

// These do for each row what `output` says, and each row's `sums` lie in it. Neither it nor `right` has gaps between
// its columns.
void multiply_sparse_rows(std::span<const SparseRow> rows, Index value_stride, Strided right,
                          const Destination& output);
void multiply_sparse_rows(std::span<const SparseRow> rows, Index value_stride, const PatchRuns& right,
                          const Destination& output);

}  // namespace lockstep
