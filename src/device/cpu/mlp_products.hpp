#pragma once

#include "device/cpu/lanes.hpp"
#include "device/cpu/layer_tanh.hpp"
#include "kernels/mlp_scratch.hpp"

namespace lockstep {

// The products of a small MLP's passes over one tile, with what follows each done while its sums are in registers.
// Their columns are a multiple of MlpScratch::kWidthStep, and `right` has no gaps between them.
template <class Target>
class MlpProducts {
 public:
  // `view.rows` is a multiple of MlpScratch::kRowStep in these two.
  static void activate(const GemmView& view, const float* bias, Activation activation) {
    if (activation == Activation::kTanh) {
      // In a pass of its own, since its constants would push the sums out of the registers.
      Target::run([&] { forward(view, bias, [](Vector& /*sum*/) {}); });
      Target::run([&] { apply_tanh(view); });
    } else {
      Target::run([&] { forward(view, bias, [](Vector& sum) { sum = sum < 0 ? 0 : sum; }); });
    }
  }

  // Replaces a layer's outputs with the gradient at its activation's input, and adds up that of its bias.
  static void deactivate(const GemmView& view, float* bias_gradient, Activation activation) {
    if (activation == Activation::kTanh) {
      Target::run([&] { backward(view, bias_gradient, [](Vector& sum, const Vector& y) { sum *= 1 - y * y; }); });
    } else {
      Target::run([&] { backward(view, bias_gradient, [](Vector& sum, const Vector& y) { sum = y > 0 ? sum : 0; }); });
    }
  }

  static void accumulate(const GemmView& view) { accumulate_rows<kRows, 2>(view, 0); }

  static void add_columns(Strided matrix, Index rows, Index columns, float* totals) {
    constexpr int kVectors = MlpScratch::kWidthStep / kLanes;
    Target::run([=] {
      for (Index column = 0; column < columns; column += MlpScratch::kWidthStep) {
        Tile<kLanes, 1, kVectors> sums;
        for (Index row = 0; row < rows; ++row) {
          sums.for_each([&](Vector& sum, int /*r*/, int c) {
            sum += Lanes<kLanes>::at(matrix.data + row * matrix.row_stride + column + c);
          });
        }
        sums.for_each([&](Vector& sum, int /*r*/, int c) { Lanes<kLanes>::at(totals + column + c) += sum; });
      }
    });
  }

 private:
  static constexpr int kLanes = Target::kLanes;
  static constexpr int kRows = MlpScratch::kRowStep;
  using Vector = typename Lanes<kLanes>::Vector;

  template <int kTileRows, int kVectors>
  static void add_product(Tile<kLanes, kTileRows, kVectors>& sums, const GemmView& view, Index row, Index column) {
    const float* left = view.left.address(row, 0);
    const float* right = view.right.data + column;
    for (Index steps = view.depth; steps > 0; --steps) {
      sums.for_each(
          [&](Vector& sum, int r, int c) { sum += left[r * view.left.row_stride] * Lanes<kLanes>::at(right + c); });
      left += view.left.column_stride;
      right += view.right.row_stride;
    }
  }

  // On copies of the view, which no store can change.
  template <class Function>
  static void forward(const GemmView view, const float* bias, Function function) {
    for (Index row = 0; row < view.rows; row += kRows) {
      for (Index column = 0; column < view.columns; column += Index{2} * kLanes) {
        Tile<kLanes, kRows, 2> sums;
        sums.for_each([&](Vector& sum, int /*r*/, int c) { sum = Lanes<kLanes>::at(bias + column + c); });
        add_product(sums, view, row, column);
        sums.for_each([&](Vector& sum, int r, int c) {
          function(sum);
          Lanes<kLanes>::at(view.output.data + (row + r) * view.output.row_stride + column + c) = sum;
        });
      }
    }
  }

  static void apply_tanh(const GemmView view) {
    for (Index row = 0; row < view.rows; ++row) {
      for (Index column = 0; column < view.columns; column += MlpScratch::kWidthStep) {
        float* const sums = view.output.data + row * view.output.row_stride + column;
        for (Index i = 0; i < MlpScratch::kWidthStep; ++i) sums[i] = LayerTanh::of(sums[i]);
      }
    }
  }

  template <class Derivative>
  static void backward(const GemmView view, float* bias_gradient, Derivative derivative) {
    for (Index row = 0; row < view.rows; row += kRows) {
      for (Index column = 0; column < view.columns; column += Index{2} * kLanes) {
        Tile<kLanes, kRows, 2> sums;
        add_product(sums, view, row, column);
        sums.for_each([&](Vector& sum, int r, int c) {
          float* place = view.output.data + (row + r) * view.output.row_stride + column + c;
          derivative(sum, Vector(Lanes<kLanes>::at(place)));
          Lanes<kLanes>::at(place) = sum;
          if (r > 0) sums.sums[c / kLanes] += sum;
        });
        unrolled<2>([&](Index v) { Lanes<kLanes>::at(bias_gradient + column + v * kLanes) += sums.sums[v]; });
      }
    }
  }

  template <int kTileRows, int kVectors>
  static void accumulate_tiles(const GemmView view, Index first, Index end) {
    for (Index column = 0; column < view.columns; column += Index{kVectors} * kLanes) {
      for (Index row = first; row < end; row += kTileRows) {
        Tile<kLanes, kTileRows, kVectors> sums;
        add_product(sums, view, row, column);
        sums.for_each([&](Vector& sum, int r, int c) {
          Lanes<kLanes>::at(view.output.data + (row + r) * view.output.row_stride + column + c) += sum;
        });
      }
    }
  }

  // A tile of fewer rows is wider, so that its sums do not wait for each other.
  template <int kTileRows, int kVectors>
  static void accumulate_rows(const GemmView& view, Index row) {
    constexpr int kWidest = MlpScratch::kWidthStep / kLanes;
    const Index end = row + (view.rows - row) / kTileRows * kTileRows;
    if (end > row) Target::run([&] { accumulate_tiles<kTileRows, kVectors>(view, row, end); });
    if constexpr (kTileRows > 4) {
      accumulate_rows<4, 2>(view, end);
    } else if constexpr (kTileRows > 1) {
      accumulate_rows<kTileRows / 2, std::min(kWidest, 4)>(view, end);
    }
  }
};

}  // namespace lockstep
