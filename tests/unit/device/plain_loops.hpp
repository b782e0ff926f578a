#pragma once

#include <array>
#include <vector>

#include "device/device.hpp"

namespace lockstep {

inline double plain_sum(const Gemm& gemm, const std::vector<float>& left, const std::vector<float>& right, Index at) {
  const Index row = at / gemm.columns;
  const Index column = at % gemm.columns;
  double sum = 0;
  for (Index k = 0; k < gemm.depth; ++k) {
    sum += static_cast<double>(left[gemm.left_transposed ? k * gemm.rows + row : row * gemm.depth + k]) *
           right[gemm.right_transposed ? column * gemm.depth + k : k * gemm.columns + column];
  }
  return sum;
}

// From an input, filters and an output's gradient: the gradients of the first two, and the output.
inline std::array<std::vector<double>, 3> plain_convolution(const ConvolutionShape& shape,
                                                            const std::array<std::vector<float>, 3>& given) {
  std::array wanted = {std::vector<double>(given[0].size()), std::vector<double>(given[1].size()),
                       std::vector<double>(given[2].size())};
  // Each term joins a pixel, a weight and an output; every pass sums the same terms towards one of the three.
  for (Index out = 0; out < std::ssize(given[2]); ++out) {
    const Index position = out / shape.filters % shape.output_positions();
    for (Index tap = 0; tap < shape.filter_size(); ++tap) {
      const Index y =
          position / shape.output_width() * shape.stride + tap / shape.channels / shape.kernel - shape.padding;
      const Index x =
          position % shape.output_width() * shape.stride + tap / shape.channels % shape.kernel - shape.padding;
      if (y < 0 || y >= shape.height || x < 0 || x >= shape.width) continue;
      const Index pixel =
          ((out / shape.filters / shape.output_positions() * shape.height + y) * shape.width + x) * shape.channels +
          tap % shape.channels;
      const Index weight = out % shape.filters * shape.filter_size() + tap;
      wanted[0][pixel] += given[1][weight] * given[2][out];
      wanted[1][weight] += given[0][pixel] * given[2][out];
      wanted[2][out] += given[0][pixel] * given[1][weight];
    }
  }
  return wanted;
}

}  // namespace lockstep
