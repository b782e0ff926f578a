#pragma once

#include <algorithm>
#include <array>

#include "device/cpu/lanes.hpp"

namespace lockstep {

// A product whose vectors lie along the output's rows. `right` is taken in blocks that stay in the first-level cache,
// and `left` is read in place, a number at a time.
template <class Target, int kTileRows, int kVectors>
class PanelTiles {
 public:
  static constexpr int kLanes = Target::kLanes;
  static constexpr Index kWidth = Index{kLanes} * kVectors;

  static void multiply(const GemmView& view) {
    // One row of tiles reads `right` only once.
    if (view.rows <= kTileRows && view.columns == kWidth && view.right.column_stride == 1 && view.depth <= kDeepest) {
      by_rows<kTileRows>(view, {view.right.data, view.right.row_stride, 1}, 0);
      return;
    }
    if (view.depth <= kDeepest && view.depth * round_up(view.columns, kWidth) <= kBlockFloats) {
      multiply_block(view);
      return;
    }
    const Index parts = divide_up(view.depth, std::min(kDeepest, kBlockFloats / kWidth));
    for (Index part = 0; part < parts; ++part) {
      const GemmView own = view.part(share_of(view.depth, part, parts));
      const Index width = kBlockFloats / own.depth / kWidth * kWidth;
      for (Index column = 0; column < own.columns; column += width)
        multiply_block(own.block({0, own.rows}, {column, std::min(width, own.columns - column)}));
    }
  }

 private:
  static constexpr Index kBlockFloats = 4096;  // 16 KiB: half of a first-level cache
  static constexpr Index kDeepest = 256;

  // `right` in strips as wide as a tile.
  struct Panels {
    const float* data;
    Index step_stride;
    Index column_stride;  // of the columns at which a strip starts
  };

  static void multiply_block(const GemmView& view) {
    alignas(64) std::array<float, kBlockFloats> copy;  // NOLINT(*-member-init): filled when used
    // Rows that are far apart would fall into a few sets of the cache, and push each other out.
    const bool scattered = view.right.row_stride * view.depth > kBlockFloats && view.rows > 2 * Index{kTileRows};
    if (view.right.column_stride == 1 && view.columns % kWidth == 0 && !scattered) {
      by_rows<kTileRows>(view, {view.right.data, view.right.row_stride, 1}, 0);
      return;
    }
    Target::run([&] {
      for (Index column = 0; column < view.columns; column += kWidth)
        pack(view.right.from(0, column), view.depth, std::min(kWidth, view.columns - column),
             &copy[column * view.depth]);
    });
    by_rows<kTileRows>(view, {copy.data(), kWidth, view.depth}, 0);
  }

  static void pack(Strided source, Index depth, Index width, float* strip) {
    if (width == kWidth && source.column_stride == 1) {
      for (Index step = 0; step < depth; ++step) {
        unrolled<kVectors>([&](Index v) {
          Lanes<kLanes>::at(strip + step * kWidth + v * kLanes) =
              Lanes<kLanes>::at(source.address(step, 0) + v * kLanes);
        });
      }
      return;
    }
    if (width < kWidth) std::fill_n(strip, depth * kWidth, 0.F);
    const Index fours = source.row_stride == 1 ? width / 4 * 4 : 0;
    for (Index column = 0; column < fours; column += 4) {
      for (Index step = 0; step + 4 <= depth; step += 4)
        transpose_four(source.from(step, column), strip + step * kWidth + column, kWidth);
    }
    for (Index column = depth % 4 == 0 ? fours : 0; column < width; ++column) {
      for (Index step = column < fours ? depth / 4 * 4 : 0; step < depth; ++step)
        strip[step * kWidth + column] = source.at(step, column);
    }
  }

  template <int kRows>
  static void by_rows(const GemmView& view, Panels panels, Index row) {
    const Index end = row + (view.rows - row) / kRows * kRows;
    // Each size of tile is a function of its own, or the compiler keeps some of its sums in memory.
    if (end > row) Target::run([&] { tiles<kRows>(view, panels, row, end); });
    if constexpr (kRows > 1) by_rows<(kRows > 4 ? 4 : (kRows + 1) / 2)>(view, panels, end);
  }

  // On copies, which no store can change.
  template <int kRows>
  static void tiles(const GemmView view, const Panels panels, Index row, Index end) {
    for (; row < end; row += kRows) {
      for (Index column = 0; column < view.columns; column += kWidth) tile<kRows>(view, panels, row, column);
    }
  }

  template <int kRows>
  static void tile(const GemmView& view, Panels panels, Index row, Index column) {
    Tile<kLanes, kRows, kVectors> sums;
    const float* left = view.left.address(row, 0);
    const float* right = panels.data + column * panels.column_stride;
    const Index row_stride = view.left.row_stride;
    const Index step_stride = view.left.column_stride;
    sums.for_each([&](auto& sum, int r, int c) { sum = left[r * row_stride] * Lanes<kLanes>::at(right + c); });
    for (Index steps = view.depth; --steps > 0;) {
      left += step_stride;
      right += panels.step_stride;
      sums.for_each([&](auto& sum, int r, int c) { sum += left[r * row_stride] * Lanes<kLanes>::at(right + c); });
    }
    if (column + kWidth <= view.columns && view.output.takes_vectors()) {
      sums.put(view.output, row, column);
      return;
    }
    sums.put_singly(view.output, row, column, std::min(kWidth, view.columns - column));
  }
};

}  // namespace lockstep
