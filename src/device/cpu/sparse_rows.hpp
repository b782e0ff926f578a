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

// A block of the right operand: for each step, two runs of 32 floats.
struct SparsePanel {
  static constexpr Index kRun = kSparseBlock / 2;
  using Copy = std::array<float, kSparseBlock * kSparseBlock>;

  // In place. Its columns have no gaps.
  static SparsePanel of(Strided right, Index steps);
  // Steps that are far apart would push each other out of the cache. One of the strides is 1.
  static SparsePanel copy_of(Strided right, Index steps, Copy& copy);

  std::array<const float*, kSparseBlock> steps;
  Index second_run = kRun;  // from the first
};

// Does for each row what `output` says. That has no gaps between its columns, and each row's `sums` lie in it.
void multiply_sparse_rows(std::span<const SparseRow> rows, Index value_stride, const SparsePanel& right,
                          const Destination& output);

}  // namespace lockstep
