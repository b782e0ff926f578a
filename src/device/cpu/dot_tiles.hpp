#pragma once

#include <algorithm>
#include <array>

#include "device/cpu/lanes.hpp"

namespace lockstep {

// A product whose vectors lie along the depth, as they do in memory for a layer's inputs and weights. Nothing is
// copied, which is what a few rows or columns need. It takes at least 4 columns and a depth of at least kLanes.
template <class Target, int kTileRows>
class DotTiles {
 public:
  static constexpr int kLanes = Target::kLanes;
  static constexpr Index kWidth = 4;

  static void multiply(const GemmView& view) {
    constexpr Index kDeepest = 1024;       // a tile's columns stay in the first-level cache
    constexpr Index kLeftFloats = 65'536;  // and the rows in the second
    if (view.depth <= kDeepest && view.rows * view.depth <= kLeftFloats) {
      multiply_block(view);
      return;
    }
    const Index parts = divide_up(view.depth, kDeepest);
    for (Index part = 0; part < parts; ++part) {
      const GemmView own = view.part(share_of(view.depth, part, parts));
      const Index blocks = divide_up(own.rows * own.depth, kLeftFloats);
      for (Index number = 0; number < blocks; ++number)
        multiply_block(own.block(share_of(own.rows, number, blocks), {0, own.columns}));
    }
  }

 private:
  using Vector = typename Lanes<kLanes>::Vector;

  static void multiply_block(const GemmView& view) {
    Target::run([&] {
      for (Index column = 0; column < view.columns; column += kWidth) by_rows<kTileRows>(view, 0, column);
    });
  }

  template <int kRows>
  static void by_rows(const GemmView& view, Index row, Index column) {
    // Two tiles of two are faster than one of three and one of one.
    for (; row + kRows <= view.rows && (kRows != 3 || row + 4 != view.rows); row += kRows)
      tile<kRows>(view, row, column);
    if constexpr (kRows > 1) by_rows<(kRows + 1) / 2>(view, row, column);
  }

  // Within each four lanes, the sums of the two pairs of `low` and then of those of `high`.
  template <int... kLane>
  static void fold(Vector& low, const Vector& high, std::integer_sequence<int, kLane...> /*lanes*/) {
    low = __builtin_shufflevector(low, high, (kLane / 4 * 4 + kLane % 2 * 2 + kLane % 4 / 2 * kLanes)...) +
          __builtin_shufflevector(low, high, (kLane / 4 * 4 + kLane % 2 * 2 + kLane % 4 / 2 * kLanes + 1)...);
  }

  // The sum of each of four vectors.
  static Lanes<4>::Vector add_up(Vector* four) {
    constexpr std::make_integer_sequence<int, kLanes> kEach;
    fold(four[0], four[1], kEach);
    fold(four[2], four[3], kEach);
    fold(four[0], four[2], kEach);
    const Vector& folded = four[0];
    Lanes<4>::Vector sums = __builtin_shufflevector(folded, folded, 0, 1, 2, 3);
    if constexpr (kLanes >= 8) sums += __builtin_shufflevector(folded, folded, 4, 5, 6, 7);
    if constexpr (kLanes == 16)
      sums += __builtin_shufflevector(folded, folded, 8, 9, 10, 11) +
              __builtin_shufflevector(folded, folded, 12, 13, 14, 15);
    return sums;
  }

  template <int kRows>
  static void tile(const GemmView& view, Index row, Index column) {
    // The last tile of a row and the last vector of the depth step back to stay whole, and skip what is done.
    const Index first_column = std::min(column, view.columns - kWidth);
    const float* left = view.left.address(row, 0);
    const float* right = view.right.address(0, first_column);
    const Index left_stride = view.left.row_stride;
    const Index right_stride = view.right.column_stride;
    Tile<kLanes, kRows, kWidth> terms;
    const auto add = [&](Index step, const auto& trim) {
      Vector inputs[kRows];  // NOLINT(modernize-avoid-c-arrays)
      unrolled<kRows>([&](int r) { trim(inputs[r] = Lanes<kLanes>::at(left + r * left_stride + step)); });
      unrolled<kWidth>([&](int c) {
        const Vector weights = Lanes<kLanes>::at(right + c * right_stride + step);
        unrolled<kRows>([&](int r) { terms.sums[r * kWidth + c] += inputs[r] * weights; });
      });
    };
    for (Index step = 0; step + kLanes <= view.depth; step += kLanes) add(step, [](Vector&) {});
    if (const Index rest = view.depth % kLanes; rest > 0) {
      static constexpr std::array<float, 16> kNumbers = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
      add(view.depth - kLanes, [&](Vector& input) {
        input = Lanes<kLanes>::at(kNumbers.data()) < static_cast<float>(kLanes - rest) ? 0 : input;
      });
    }

    Tile<4, kRows, 1> sums;
    unrolled<kRows>([&](int r) { sums.sums[r] = add_up(&terms.sums[r * kWidth]); });
    if (first_column == column && view.output.takes_vectors()) {
      sums.put(view.output, row, column);
      return;
    }
    unrolled<kRows>([&](int r) {
      const Lanes<4>::Vector own = sums.sums[r];
      for (Index c = column - first_column; c < kWidth; ++c) view.output.put(row + r, first_column + c, own[c]);
    });
  }
};

}  // namespace lockstep
