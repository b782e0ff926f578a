#include "device/cpu/products.hpp"

#include <oneapi/dnnl/dnnl.h>

#include <algorithm>

#include "device/cpu/tiles.hpp"
#include "memory/host_limit.hpp"

namespace lockstep {

namespace {

Gemm gemm_of(const Product& product) {
  const auto operand = [](const float* data, bool transposed, Index rows, Index columns) {
    return transposed ? Strided{data, 1, rows} : Strided{data, columns, 1};
  };
  return {{product.output.data(), product.columns, 1, product.accumulate},
          operand(product.left.data(), product.left_transposed, product.rows, product.depth),
          operand(product.right.data(), product.right_transposed, product.depth, product.columns),
          product.rows,
          product.columns,
          product.depth};
}

// Tiles add a bias and apply ReLU, either way, while the sums are in registers.
bool fuse(const Product& product, Destination& output) {
  const bool rectifies = product.activation == Activation::kRelu;
  if (!rectifies && product.activation != Activation::kNone) return false;
  if (!product.bias.empty()) output.bias = {product.bias.data(), 0, 1};
  output.rectify = rectifies && !product.bias.empty();
  if (rectifies && !product.activated.empty()) output.gate = {product.activated.data(), product.columns, 1};
  return true;
}

void multiply_by_library(const Gemm& gemm) {
  prepare_for_library();
  const auto form = [](Strided operand) { return operand.column_stride == 1 ? 'N' : 'T'; };
  const auto stride = [](Strided operand) { return std::max(operand.row_stride, operand.column_stride); };
  const dnnl_status_t status = dnnl_sgemm(form(gemm.left), form(gemm.right), gemm.rows, gemm.columns, gemm.depth, 1,
                                          gemm.left.data, stride(gemm.left), gemm.right.data, stride(gemm.right),
                                          gemm.output.accumulate ? 1 : 0, gemm.output.data, gemm.output.row_stride);
  if (status != dnnl_success) {
    fail("oneDNN refused a {} x {} x {} product with status {}", gemm.rows, gemm.columns, gemm.depth,
         static_cast<int>(status));
  }
}

Gemm piece_of(const Gemm& gemm, Index piece, Index pieces) {
  constexpr Index kUnit = 16;  // a cache line
  const Index side = std::max(gemm.rows, gemm.columns);
  const Range units = share_of(divide_up(side, kUnit), piece, pieces);
  const Range own{units.first * kUnit, std::min(units.end() * kUnit, side) - units.first * kUnit};
  return gemm.rows > gemm.columns ? gemm.block(own, {0, gemm.columns}) : gemm.block({0, gemm.rows}, own);
}

}  // namespace

// The library copies both operands first, which pays only if each is used many times over. It copies one of them again
// for each piece, so its pieces are wide.
ProductMethod::ProductMethod(Index rows, Index columns, Index depth, bool is_forward) {
  constexpr Index kCachedFloats = 4096;
  constexpr Index kFewUses = 16;
  by_library = std::min({rows * columns, rows * depth, columns * depth}) > kCachedFloats &&
               std::min({rows, columns, depth}) > kFewUses;
  // Long dot products need no copy at all, as in the steps of a wide LSTM.
  if (is_forward && rows <= 128 && depth >= 512) by_library = false;
  const Index side = std::max(rows, columns);
  const Index wide_enough = by_library ? std::max(side / 512, std::min<Index>(side / 256, 2)) : side / 64;
  pieces = std::clamp<Index>(std::min(wide_enough, rows * columns / divide_up(Cores::kLeastMultiplies, depth)), 1,
                             Cores::kMostPieces);
}

bool run_product(const Product& product, VectorSet set, Cores& cores) {
  constexpr Index kFewMultiplies = 65'536;  // less than is worth a change of the processor's mode
  Gemm gemm = gemm_of(product);
  if (gemm.rows * gemm.columns * gemm.depth <= kFewMultiplies) {
    const bool fused = fuse(product, gemm.output);
    multiply_by_tiles(gemm, set);
    return fused;
  }
  const ProductMethod method(gemm.rows, gemm.columns, gemm.depth, !product.left_transposed && product.right_transposed);
  const bool fused = !method.by_library && fuse(product, gemm.output);
  cores.for_parts(method.pieces, 1, [&](Range part) {
    for (Index piece = part.first; piece < part.end(); ++piece) {
      const Gemm own = piece_of(gemm, piece, method.pieces);
      method.by_library ? multiply_by_library(own) : multiply_by_tiles(own, set);
    }
  });
  return fused;
}

Bytes measure_onednn_code() {
  static const Bytes measured = [] {
    constexpr Index kSide = 96;  // smaller products may go by kernels of their own
    std::vector<float> values(2 * kSide * kSide);
    const Strided operand{&values[kSide * kSide], kSide, 1};
    prepare_for_library();
    const ResidentMeter meter;
    const Bytes before = meter.read().anonymous;
    multiply_by_library({{values.data(), kSide, 1, false}, operand, operand, kSide, kSide, kSide});
    // The reading varies by a few pages from one start to the next.
    return round_up(meter.read().anonymous - before, 512 * kKiB);
  }();
  return measured;
}

std::string product_library_version() {
  const dnnl_version_t* version = dnnl_version();
  return fmt::format("oneDNN {}.{}.{}", version->major, version->minor, version->patch);
}

}  // namespace lockstep
