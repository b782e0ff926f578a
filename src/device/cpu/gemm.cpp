#include "device/cpu/gemm.hpp"

#include <oneapi/dnnl/dnnl.h>

#include <algorithm>

#include "device/cpu/sparse_gemm.hpp"
#include "device/cpu/sparse_rows.hpp"
#include "device/cpu/tiles.hpp"
#include "memory/host_limit.hpp"

namespace lockstep {

namespace {

GemmView view_of(const Gemm& gemm) {
  const auto operand = [](const float* data, bool transposed, Index stride) {
    return transposed ? Strided{data, 1, stride} : Strided{data, stride, 1};
  };
  return {{gemm.output.data(), gemm.columns, 1, gemm.accumulate},
          operand(gemm.left.floats.data(), gemm.left_transposed, gemm.left_stride()),
          operand(gemm.right.floats.data(), gemm.right_transposed, gemm.right_stride()),
          gemm.rows,
          gemm.columns,
          gemm.depth};
}

// Tiles add a bias and apply ReLU, either way, while the sums are in registers.
bool fuse(const Gemm& gemm, Destination& output) {
  const bool rectifies = gemm.activation == Activation::kRelu;
  if (!rectifies && gemm.activation != Activation::kNone) return false;
  if (!gemm.bias.empty()) output.bias = {gemm.bias.data(), 0, 1};
  output.rectify = rectifies && !gemm.bias.empty();
  if (rectifies && !gemm.activated.empty()) output.gate = {gemm.activated.data(), gemm.columns, 1};
  return true;
}

void multiply_by_onednn(const GemmView& view) {
  prepare_for_onednn();
  const auto form = [](Strided operand) { return operand.column_stride == 1 ? 'N' : 'T'; };
  const auto stride = [](Strided operand) { return std::max(operand.row_stride, operand.column_stride); };
  const dnnl_status_t status = dnnl_sgemm(form(view.left), form(view.right), view.rows, view.columns, view.depth, 1,
                                          view.left.data, stride(view.left), view.right.data, stride(view.right),
                                          view.output.accumulate ? 1 : 0, view.output.data, view.output.row_stride);
  if (status != dnnl_success) {
    fail("oneDNN refused a {} x {} x {} product with status {}", view.rows, view.columns, view.depth,
         static_cast<int>(status));
  }
}

GemmView chunk_of(const GemmView& view, Index chunk, Index chunks) {
  constexpr Index kUnit = 16;  // a cache line
  const Range own = whole_units_of(std::max(view.rows, view.columns), kUnit, chunk, chunks);
  return view.rows > view.columns ? view.block(own, {0, view.columns}) : view.block({0, view.rows}, own);
}

// Threads take whole blocks of the longer side.
void multiply_sparse_on(Cores& cores, const GemmView& view) {
  const bool by_rows = view.rows > view.columns;
  const Index side = std::max(view.rows, view.columns);
  const Index multiplies = kSparseBlock * std::min(view.rows, view.columns) * view.depth;
  cores.for_parts(divide_up(side, kSparseBlock), divide_up(Cores::kMinMultiplies, multiplies), [&](Range part) {
    const Range own{part.first * kSparseBlock, std::min(part.count * kSparseBlock, side - part.first * kSparseBlock)};
    multiply_sparse(by_rows ? view.block(own, {0, view.columns}) : view.block({0, view.rows}, own));
  });
}

}  // namespace

// The library copies both operands first, which pays only if each is used many times over. It copies one of them again
// for each chunk, so its chunks are wide.
GemmMethod::GemmMethod(Index rows, Index columns, Index depth, bool is_forward) {
  constexpr Index kCachedFloats = 4096;
  constexpr Index kFewUses = 16;
  by_onednn = std::min({rows * columns, rows * depth, columns * depth}) > kCachedFloats &&
              std::min({rows, columns, depth}) > kFewUses;
  // Long dot products need no copy at all, as in the steps of a wide LSTM.
  if (is_forward && rows <= 128 && depth >= 512) by_onednn = false;
  const Index side = std::max(rows, columns);
  // With AVX2, tiles took these backward products as fast as the library, and weights' gradients a fifth faster.
  if (!is_forward && std::max(side, depth) <= 256 && widest_vector_set() == VectorSet::kAvx2) by_onednn = false;
  const Index wide_enough = by_onednn ? std::max(side / 512, std::min<Index>(side / 256, 2)) : side / 64;
  chunks = std::clamp<Index>(std::min(wide_enough, rows * columns / divide_up(Cores::kMinMultiplies, depth)), 1,
                             Cores::kMaxChunks);
}

bool run_gemm(const Gemm& gemm, VectorSet set, Cores& cores) {
  constexpr Index kFewMultiplies = 65'536;  // less than is worth a change of the processor's mode
  GemmView view = view_of(gemm);
  const bool is_small = view.rows * view.columns * view.depth <= kFewMultiplies;
  if (gemm.left_is_sparse && skips_zeros(set) &&
      suits_sparse(view.rows, view.columns, view.depth, gemm.right_transposed)) {
    const bool fused = fuse(gemm, view.output);
    is_small ? multiply_sparse(view) : multiply_sparse_on(cores, view);
    return fused;
  }
  if (is_small) {
    const bool fused = fuse(gemm, view.output);
    multiply_by_tiles(view, set);
    return fused;
  }
  const GemmMethod method(view.rows, view.columns, view.depth, !gemm.left_transposed && gemm.right_transposed);
  const bool fused = !method.by_onednn && fuse(gemm, view.output);
  cores.for_parts(method.chunks, 1, [&](Range part) {
    for (Index chunk = part.first; chunk < part.end(); ++chunk) {
      const GemmView own = chunk_of(view, chunk, method.chunks);
      if (method.by_onednn) {
        multiply_by_onednn(own);
      } else {
        multiply_by_tiles(own, set);
      }
    }
  });
  return fused;
}

Bytes measure_onednn_code() {
  static const Bytes measured = [] {
    constexpr Index kSide = 96;  // smaller products may go by kernels of their own
    std::vector<float> values(2 * kSide * kSide);
    const Strided operand{&values[kSide * kSide], kSide, 1};
    prepare_for_onednn();
    const ResidentMeter meter;
    const Bytes before = meter.read().anonymous;
    multiply_by_onednn({{values.data(), kSide, 1, false}, operand, operand, kSide, kSide, kSide});
    // The reading varies by a few pages from one start to the next.
    return round_up(meter.read().anonymous - before, 512 * kKiB);
  }();
  return measured;
}

std::string onednn_version() {
  const dnnl_version_t* version = dnnl_version();
  return fmt::format("oneDNN {}.{}.{}", version->major, version->minor, version->patch);
}

}  // namespace lockstep
