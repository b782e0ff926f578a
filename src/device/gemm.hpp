#pragma once

#include <cstddef>

#include "core/bf16.hpp"
#include "core/device_span.hpp"
#include "kernels/activation.hpp"

namespace lockstep {

// A row-major matrix that a product reads: floats or bf16.
struct Operand {
  Operand() = default;
  template <class Float>
  Operand(DeviceSpan<Float> values, Index row_stride = 0)  // NOLINT(google-explicit-constructor): most are spans
      : floats(values), stride(row_stride) {}
  Operand(DeviceSpan<Bf16> values, Index row_stride) : rounded(values), stride(row_stride) {}

  bool is_rounded() const { return !rounded.empty(); }
  const void* data() const { return is_rounded() ? static_cast<const void*>(rounded.data()) : floats.data(); }
  Index stride_for(Index width) const { return stride > 0 ? stride : width; }
  bool holds(Index rows, Index width) const {
    return rows == 0 || floats.size() + rounded.size() >= (rows - 1) * stride_for(width) + width;
  }
  // Its columns from `first` on.
  Operand from_column(Index first, Index width) const {
    Operand rest = *this;
    rest.stride = stride_for(width);
    if (is_rounded()) {
      rest.rounded = rounded.from(first);
    } else {
      rest.floats = floats.from(first);
    }
    return rest;
  }

  DeviceSpan<const float> floats;
  DeviceSpan<const Bf16> rounded;
  Index stride = 0;  // 0 if there are no gaps between the rows
};

// output[rows, columns] = left[rows, depth] x right[depth, columns], all row-major. A transposed operand is stored the
// other way round.
struct Gemm {
  DeviceSpan<float> output;
  Operand left;
  Operand right;
  Index rows = 0;
  Index columns = 0;
  Index depth = 0;
  bool left_transposed = false;
  bool right_transposed = false;
  bool accumulate = false;  // add to the output instead of replacing it

  // The epilogue: one thing that a layer does next, which a back end may do in the same pass. With a bias the output is
  // activated. With `activated` it is the gradient at those outputs of the activation, and becomes that at its input.
  Activation activation = Activation::kNone;
  DeviceSpan<const float> bias = {};
  DeviceSpan<const float> activated = {};
  // Replaced by the sums of a transposed `left` over the depth, which are the gradient of a bias.
  DeviceSpan<float> left_sums = {};
  // cuBLASLt's record of where a ReLU was positive, which it takes in place of `activated`. With a bias it may be
  // written, and it must be given with `activated` only if it was.
  DeviceSpan<std::byte> mask = {};

  bool left_is_sparse = false;  // a ReLU has made much of it 0

  static Index mask_row_bytes(Index columns) { return round_up(columns, 128) / 8; }

  Index left_stride() const { return left.stride_for(left_transposed ? rows : depth); }
  Index right_stride() const { return right.stride_for(right_transposed ? depth : columns); }
  bool has_epilogue() const { return !bias.empty() || !activated.empty() || !left_sums.empty(); }

  bool is_within_buffers() const {
    return output.size() >= rows * columns && left.is_rounded() == right.is_rounded() &&
           (left_transposed ? left.holds(depth, rows) : left.holds(rows, depth)) &&
           (right_transposed ? right.holds(columns, depth) : right.holds(depth, columns)) &&
           (bias.empty() || bias.size() == columns) && (activated.empty() || activated.size() >= rows * columns) &&
           (left_sums.empty() ||
            (left_sums.size() == rows && left_transposed && left_stride() == rows && !left.is_rounded())) &&
           (mask.empty() || mask.size() >= rows * mask_row_bytes(columns));
  }
};

// What a back end has done besides the product.
enum class Fused { kNothing, kEpilogue, kEpilogueAndMask };

}  // namespace lockstep
