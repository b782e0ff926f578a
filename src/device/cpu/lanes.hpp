#pragma once

#include <utility>

#include "device/cpu/gemm_view.hpp"

namespace lockstep {

// Vectors of floats in the compiler's own notation, which serves every instruction set.
template <int kLanes>
struct Lanes {
  // NOLINTBEGIN(modernize-use-using): GCC drops the attributes from a dependent alias
  typedef float Vector __attribute__((vector_size(kLanes * sizeof(float))));
  typedef float Unaligned __attribute__((vector_size(kLanes * sizeof(float)), aligned(4), may_alias));
  // NOLINTEND(modernize-use-using)

  // Vectors pass by reference here, since their place in registers depends on the instruction set.
  static const Unaligned& at(const float* address) { return *reinterpret_cast<const Unaligned*>(address); }
  static Unaligned& at(float* address) { return *reinterpret_cast<Unaligned*>(address); }
};

// Calls body(i) for each i below kCount, unrolled, so that an array indexed by i can stay in registers.
template <int kCount, class Body>
void unrolled(const Body& body) {
  [&]<int... kIndices>(std::integer_sequence<int, kIndices...>) { (body(kIndices), ...); }
  (std::make_integer_sequence<int, kCount>());
}

// Copies a block of 4 x 4 whose columns have no gaps to one whose rows have none.
inline void transpose_four(Strided source, float* target, Index stride) {
  using Four = Lanes<4>::Vector;
  const auto column = [&](Index i) -> Four { return Lanes<4>::at(source.address(0, i)); };
  const Four ab_low = __builtin_shufflevector(column(0), column(1), 0, 4, 1, 5);
  const Four ab_high = __builtin_shufflevector(column(0), column(1), 2, 6, 3, 7);
  const Four cd_low = __builtin_shufflevector(column(2), column(3), 0, 4, 1, 5);
  const Four cd_high = __builtin_shufflevector(column(2), column(3), 2, 6, 3, 7);
  Lanes<4>::at(target) = __builtin_shufflevector(ab_low, cd_low, 0, 1, 4, 5);
  Lanes<4>::at(target + stride) = __builtin_shufflevector(ab_low, cd_low, 2, 3, 6, 7);
  Lanes<4>::at(target + 2 * stride) = __builtin_shufflevector(ab_high, cd_high, 0, 1, 4, 5);
  Lanes<4>::at(target + 3 * stride) = __builtin_shufflevector(ab_high, cd_high, 2, 3, 6, 7);
}

// A block of a product's output, while it is in registers.
template <int kLanes, int kRows, int kVectors>
struct Tile {
  using Vector = typename Lanes<kLanes>::Vector;

  template <class Body>
  void for_each(const Body& body) {
    unrolled<kRows * kVectors>([&](int i) { body(sums[i], i / kVectors, i % kVectors * kLanes); });
  }

  // Destination::put() for all of it. Each vector is finished before the next, or the registers run out.
  void put(const Destination& output, Index row, Index column) {
    float* const first = output.data + row * output.row_stride + column;
    const auto put_each = [&](const auto& finish) {
      for_each([&](const Vector& sum, int r, int c) {
        const Index at = r * output.row_stride + c;
        Vector value = sum;
        finish(value, at, c);
        Lanes<kLanes>::at(first + at) = value;
      });
    };
    const float* bias = output.bias.from(0, column).data;
    const float* gate = output.gate.from(row, column).data;
    if (bias == nullptr && gate == nullptr && !output.rectify) {
      if (!output.accumulate) {
        put_each([](Vector&, Index, int) {});
        return;
      }
      put_each([&](Vector& value, Index at, int) { value += Lanes<kLanes>::at(first + at); });
      return;
    }
    // The usual epilogues have no branch for each vector.
    if (!output.accumulate && gate == nullptr && bias != nullptr) {
      if (!output.rectify) {
        put_each([&](Vector& value, Index, int c) { value += Lanes<kLanes>::at(bias + c); });
        return;
      }
      put_each([&](Vector& value, Index, int c) {
        value += Lanes<kLanes>::at(bias + c);
        value = value < 0 ? 0 : value;
      });
      return;
    }
    if (!output.accumulate && gate != nullptr && bias == nullptr && !output.rectify) {
      put_each([&](Vector& value, Index at, int) { value = Lanes<kLanes>::at(gate + at) > 0 ? value : 0; });
      return;
    }
    put_each([&](Vector& value, Index at, int c) {
      if (output.accumulate) value += Lanes<kLanes>::at(first + at);
      if (bias != nullptr) value += Lanes<kLanes>::at(bias + c);
      if (output.rectify) value = value < 0 ? 0 : value;
      if (gate != nullptr) value = Lanes<kLanes>::at(gate + at) > 0 ? value : 0;
    });
  }

  // The same for its first columns, whatever the strides.
  void put_singly(const Destination& output, Index row, Index column, Index width) {
    constexpr Index kWidth = Index{kVectors} * kLanes;
    float spilled[kRows * kWidth];  // NOLINT(modernize-avoid-c-arrays)
    for_each([&](Vector& sum, int r, int c) { Lanes<kLanes>::at(spilled + r * kWidth + c) = sum; });
    for (Index r = 0; r < kRows; ++r) {
      for (Index c = 0; c < width; ++c) output.put(row + r, column + c, spilled[r * kWidth + c]);
    }
  }

  Vector sums[kRows * kVectors] = {};  // NOLINT(modernize-avoid-c-arrays): a template argument loses the attributes
};

}  // namespace lockstep
