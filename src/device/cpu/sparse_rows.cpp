#include "device/cpu/sparse_rows.hpp"

#include <algorithm>
#include <bit>
#include <cstring>

#include "device/cpu/lanes.hpp"
#include "device/cpu/targets.hpp"

namespace lockstep {
namespace {

constexpr int kSparseLanes = 8;
constexpr int kVectors = kSparseBlock / kSparseLanes;
constexpr Index kHalfBlock = PatchRuns::kRun;
using Floats = Lanes<kSparseLanes>;
using Bits = std::uint32_t __attribute__((vector_size(kSparseLanes * sizeof(float))));

// Keeps `bits` in the lanes where `values` is not 0, of either sign. In integers, which leaves the multipliers free.
void add_bits(Bits& marks, const float* values, const Bits& bits) {
  Bits raw;
  std::memcpy(&raw, values, sizeof raw);
  marks |= bits & ~static_cast<Bits>(raw + raw == 0);
}

std::uint64_t nonzero_of_block(const float* values) {
  constexpr Bits kLaneBits = {1, 2, 4, 8, 16, 32, 64, 128};
  Bits low = {};
  Bits high = {};
  unrolled<kVectors / 2>([&](Index v) {
    add_bits(low, values + v * kSparseLanes, kLaneBits << (v * kSparseLanes));
    add_bits(high, values + kHalfBlock + v * kSparseLanes, kLaneBits << (v * kSparseLanes));
  });
  using Words = std::uint64_t __attribute__((vector_size(sizeof(Bits))));
  auto words = reinterpret_cast<Words>(__builtin_shufflevector(low, high, 0, 8, 1, 9, 4, 12, 5, 13) |
                                       __builtin_shufflevector(low, high, 2, 10, 3, 11, 6, 14, 7, 15));
  words |= __builtin_shufflevector(words, words, 2, 3, 0, 1);
  return words[0] | words[1];
}

std::uint64_t nonzero_singly(const float* values, Index steps, Index stride) {
  std::uint64_t nonzero = 0;
  for (Index step = 0; step < steps; ++step) nonzero |= std::uint64_t{values[step * stride] != 0} << step;
  return nonzero;
}

void mark_columns(SparseRow* rows, Index steps, Index stride) {
  for (Index first = 0; first < steps; first += kHalfBlock) {
    Bits marks = {};
    Bits bit = marks + 1;
    for (Index step = first; step < std::min(first + kHalfBlock, steps); ++step, bit += bit)
      add_bits(marks, rows->values + step * stride, bit);
    for (Index lane = 0; lane < kSparseLanes; ++lane)
      rows[lane].nonzero = (first > 0 ? rows[lane].nonzero : 0) | std::uint64_t{marks[lane]} << first;
  }
}

// On a copy of `output`, which no store can change. address_of(step, column) is of the right operand.
template <bool kAccumulates, class Address>
void multiply_rows(std::span<const SparseRow> rows, Index value_stride, Address address_of, const Destination output) {
  for (const SparseRow& row : rows) {
    Tile<kSparseLanes, 1, kVectors> sums;
    float* const place = row.sums;
    if constexpr (kAccumulates) sums.for_each([&](auto& sum, int /*r*/, int c) { sum = Floats::at(place + c); });
    for (std::uint64_t left = row.nonzero; left != 0; left &= left - 1) {
      const auto step = static_cast<unsigned>(std::countr_zero(left));
      const float value = row.values[step * value_stride];
      sums.for_each([&](auto& sum, int /*r*/, int c) { sum += value * Floats::at(address_of(step, c)); });
    }
    if (output.bias.data != nullptr)
      sums.for_each([&](auto& sum, int /*r*/, int c) { sum += Floats::at(output.bias.data + c); });
    if (output.rectify) sums.for_each([](auto& sum, int /*r*/, int /*c*/) { sum = sum < 0 ? 0 : sum; });
    if (output.gate.data != nullptr) {
      const float* gate = output.gate.data + (place - output.data);
      sums.for_each([&](auto& sum, int /*r*/, int c) { sum = Floats::at(gate + c) > 0 ? sum : 0; });
    }
    sums.for_each([&](auto& sum, int /*r*/, int c) { Floats::at(place + c) = sum; });
  }
}

template <class Address>
void multiply_rows_at(std::span<const SparseRow> rows, Index value_stride, Address address_of,
                      const Destination& output) {
  if (output.accumulate) {
    Avx2::run([&] { multiply_rows<true>(rows, value_stride, address_of, output); });
  } else {
    Avx2::run([&] { multiply_rows<false>(rows, value_stride, address_of, output); });
  }
}

void copy_block(Strided right, Index steps, float* copy) {
  if (right.column_stride == 1) {
    for (Index step = 0; step < steps; ++step) {
      unrolled<kVectors>([&](Index v) {
        Floats::at(copy + step * kSparseBlock + v * kSparseLanes) =
            Floats::at(right.address(step, 0) + v * kSparseLanes);
      });
    }
    return;
  }
  for (Index column = 0; column < kSparseBlock; column += 4) {
    Index step = 0;
    for (; step + 4 <= steps; step += 4)
      transpose_four(right.from(step, column), copy + step * kSparseBlock + column, kSparseBlock);
    for (; step < steps; ++step)
      unrolled<4>([&](Index i) { copy[step * kSparseBlock + column + i] = right.at(step, column + i); });
  }
}

}  // namespace

void mark_nonzero(std::span<SparseRow> rows, Index steps) {
  Avx2::run([=] {
    for (SparseRow& row : rows)
      row.nonzero = steps == kSparseBlock ? nonzero_of_block(row.values) : nonzero_singly(row.values, steps, 1);
  });
}

void mark_nonzero_columns(std::span<SparseRow> rows, Index steps, Index stride) {
  Avx2::run([=] {
    std::size_t row = 0;
    for (; row + kSparseLanes <= rows.size(); row += kSparseLanes) mark_columns(&rows[row], steps, stride);
    for (; row < rows.size(); ++row) rows[row].nonzero = nonzero_singly(rows[row].values, steps, stride);
  });
}

Strided copy_sparse_block(Strided right, Index steps, SparseBlockCopy& copy) {
  Avx2::run([=, target = copy.data()] { copy_block(right, steps, target); });
  return {copy.data(), kSparseBlock, 1};
}

void multiply_sparse_rows(std::span<const SparseRow> rows, Index value_stride, Strided right,
                          const Destination& output) {
  multiply_rows_at(
      rows, value_stride, [=](Index step, int column) { return right.address(step, 0) + column; }, output);
}

void multiply_sparse_rows(std::span<const SparseRow> rows, Index value_stride, const PatchRuns& right,
                          const Destination& output) {
  const auto address_of = [steps = right.steps.data(), gap = right.second_run - kHalfBlock](Index step, int column) {
    return steps[step] + (column < kHalfBlock ? 0 : gap) + column;
  };
  multiply_rows_at(rows, value_stride, address_of, output);
}

}  // namespace lockstep
