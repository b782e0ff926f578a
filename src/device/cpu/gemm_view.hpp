#pragma once

#include "core/types.hpp"

namespace lockstep {

struct Strided {
  const float* data = nullptr;
  Index row_stride = 0;
  Index column_stride = 0;

  const float* address(Index row, Index column) const { return data + row * row_stride + column * column_stride; }
  float at(Index row, Index column) const { return *address(row, column); }
  Strided from(Index row, Index column) const {
    return {data == nullptr ? nullptr : address(row, column), row_stride, column_stride};
  }
  Strided transposed() const { return {data, column_stride, row_stride}; }
};

// Where a product's sums go, and what is done to them on the way, in the order of the fields.
struct Destination {
  float* data = nullptr;
  Index row_stride = 0;
  Index column_stride = 0;
  bool accumulate = false;
  Strided bias = {};
  bool rectify = false;
  Strided gate = {};  // the result is 0 where this is not positive

  float* address(Index row, Index column) const { return data + row * row_stride + column * column_stride; }
  bool takes_vectors() const { return column_stride == 1 && (bias.data == nullptr || bias.column_stride == 1); }

  Destination from(Index row, Index column) const {
    return {address(row, column),   row_stride, column_stride,         accumulate,
            bias.from(row, column), rectify,    gate.from(row, column)};
  }
  Destination transposed() const {
    return {data, column_stride, row_stride, accumulate, bias.transposed(), rectify, gate.transposed()};
  }
  // For the sums over a part of the depth.
  Destination of_part(Range part, Index depth) const {
    Destination own = part.end() == depth ? *this : Destination{data, row_stride, column_stride};
    own.accumulate = accumulate || part.first > 0;
    return own;
  }

  void put(Index row, Index column, float sum) const {
    if (accumulate) sum += *address(row, column);
    if (bias.data != nullptr) sum += bias.at(row, column);
    if (rectify && sum < 0) sum = 0;
    *address(row, column) = gate.data == nullptr || gate.at(row, column) > 0 ? sum : 0;
  }
};

// A Gemm, or a block of its output, by addresses.
struct GemmView {
  Destination output;
  Strided left;
  Strided right;
  Index rows = 0;
  Index columns = 0;
  Index depth = 0;

  GemmView transposed() const {
    return {output.transposed(), right.transposed(), left.transposed(), columns, rows, depth};
  }
  GemmView block(Range own_rows, Range own_columns) const {
    return {output.from(own_rows.first, own_columns.first),
            left.from(own_rows.first, 0),
            right.from(0, own_columns.first),
            own_rows.count,
            own_columns.count,
            depth};
  }
  GemmView part(Range steps) const {
    return {output.of_part(steps, depth),
            left.from(0, steps.first),
            right.from(steps.first, 0),
            rows,
            columns,
            steps.count};
  }
};

}  // namespace lockstep
