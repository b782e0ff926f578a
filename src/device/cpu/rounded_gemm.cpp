#include "device/cpu/rounded_gemm.hpp"

#include <algorithm>
#include <array>

#include "device/cpu/onednn.hpp"

namespace lockstep {

// Sizes are given when a primitive runs, so that batches of ever new sizes add none.
class RoundedGemms::Primitives {
 public:
  const dnnl::matmul& for_form_of(const Gemm& gemm) {
    dnnl::matmul& primitive =
        primitives_.at((gemm.left_transposed ? 4 : 0) + (gemm.right_transposed ? 2 : 0) + (gemm.accumulate ? 1 : 0));
    if (primitive) return primitive;
    constexpr Index kLater = DNNL_RUNTIME_DIM_VAL;
    dnnl::primitive_attr attributes;
    dnnl::post_ops sum;
    if (gemm.accumulate) sum.append_sum();
    attributes.set_post_ops(sum);
    const auto description = describe_primitive<dnnl::matmul>(
        engine_, attributes, "", std::tuple(), matrix(kRounded, kLater, kLater, kLater, gemm.left_transposed),
        matrix(kRounded, kLater, kLater, kLater, gemm.right_transposed),
        matrix(kFloats, kLater, kLater, kLater, false));
    if (description.scratchpad_desc().get_size() > 0)
      fail("oneDNN's {} wants scratch memory", description.impl_info_str());
    return primitive = dnnl::matmul(description);
  }

  void multiply(const dnnl::matmul& primitive, const Gemm& gemm, Range rows, Range columns) const {
    const auto operand = [&](const Bf16* data, Index height, Index width, Index stride, bool transposed) {
      return dnnl::memory(matrix(kRounded, height, width, stride, transposed), engine_, const_cast<Bf16*>(data));
    };
    const Bf16* left = gemm.left.rounded.data() + rows.first * (gemm.left_transposed ? 1 : gemm.left_stride());
    const Bf16* right = gemm.right.rounded.data() + columns.first * (gemm.right_transposed ? gemm.right_stride() : 1);
    const dnnl::memory output(matrix(kFloats, rows.count, columns.count, gemm.columns, false), engine_,
                              gemm.output.data() + rows.first * gemm.columns + columns.first);
    dnnl::stream stream(engine_);
    primitive.execute(
        stream,
        {{DNNL_ARG_SRC, operand(left, rows.count, gemm.depth, gemm.left_stride(), gemm.left_transposed)},
         {DNNL_ARG_WEIGHTS, operand(right, gemm.depth, columns.count, gemm.right_stride(), gemm.right_transposed)},
         {DNNL_ARG_DST, output}});
    stream.wait();
  }

 private:
  static constexpr auto kRounded = dnnl::memory::data_type::bf16;
  static constexpr auto kFloats = dnnl::memory::data_type::f32;

  static dnnl::memory::desc matrix(dnnl::memory::data_type type, Index rows, Index columns, Index stride,
                                   bool transposed) {
    return {{rows, columns}, type, transposed ? dnnl::memory::dims{1, stride} : dnnl::memory::dims{stride, 1}};
  }

  dnnl::engine engine_{dnnl::engine::kind::cpu, 0};
  std::array<dnnl::matmul, 8> primitives_;
};

// oneDNN's answer follows ONEDNN_MAX_CPU_ISA, as its kernels do. Each instruction set has the bits of those before it.
bool cpu_has_bf16() {
  constexpr unsigned kWanted = dnnl_cpu_isa_avx512_core_bf16;
  return (static_cast<unsigned>(dnnl_get_effective_cpu_isa()) & kWanted) == kWanted;
}

RoundedGemms::RoundedGemms() = default;
RoundedGemms::~RoundedGemms() = default;

Index RoundedGemms::chunks(Index rows, Index columns, Index depth) {
  return std::clamp<Index>(std::min(std::max(rows, columns) / 256, rows * columns * depth / Cores::kMinMultiplies), 1,
                           Cores::kMaxChunks);
}

void RoundedGemms::run(const Gemm& gemm, Cores& cores) try {
  constexpr Index kUnit = 32;  // a cache line of bf16
  prepare_for_onednn();
  if (!primitives_) primitives_ = std::make_unique<Primitives>();
  const dnnl::matmul& primitive = primitives_->for_form_of(gemm);
  const Index count = chunks(gemm.rows, gemm.columns, gemm.depth);
  const bool by_rows = gemm.rows > gemm.columns;
  cores.for_parts(count, 1, [&](Range part) {
    prepare_for_onednn();
    for (Index chunk = part.first; chunk < part.end(); ++chunk) {
      const Range own = whole_units_of(std::max(gemm.rows, gemm.columns), kUnit, chunk, count);
      primitives_->multiply(primitive, gemm, by_rows ? own : Range{0, gemm.rows},
                            by_rows ? Range{0, gemm.columns} : own);
    }
  });
} catch (const dnnl::error& error) {
  fail("oneDNN refused a {} x {} x {} product in bf16: {} (status {}); set device.precision=fp32", gemm.rows,
       gemm.columns, gemm.depth, error.what(), static_cast<int>(error.status));
}

}  // namespace lockstep
