// A CPU's products in bf16. Without AVX-512 these check only the stand-in that the tests of layers then use.
#include "backends.hpp"
#include "plain_loops.hpp"
#include "widening_cpu.hpp"

namespace lockstep {
namespace {

// Rounds `values` in place too.
DeviceSpan<Bf16> put_rounded(Workbench& bench, std::vector<float>& values) {
  const DeviceSpan<Bf16> rounded = bench.put(std::vector<Bf16>(values.size()));
  const TensorCopy copy{.rounded = rounded, .source = bench.put(values), .rows = 1, .width = std::ssize(values)};
  bench.device().launch(CopyTensors{{copy}, 1});
  for (float& value : values) value = Bf16::nearest(value).widened();
  return rounded;
}

}  // namespace

TEST(RoundedProducts, MatchPlainLoops) {
  Workbench bench(make_cpu_for_bf16(2));
  for (const auto& [rows, columns, depth] :
       {std::array<Index, 3>{1, 19, 7}, {37, 1, 1}, {9, 70, 33}, {530, 61, 257}, {31, 515, 513}}) {
    std::vector<float> left = bench.noise(rows * depth);
    std::vector<float> right = bench.noise(depth * columns);
    Gemm gemm{{}, {put_rounded(bench, left), 0}, {put_rounded(bench, right), 0}, rows, columns, depth};
    // The large ones are cut into chunks, which only a transposed operand changes.
    for (int form = 0; form<8; form += depth> 100 ? 7 : 1) {
      gemm.left_transposed = (form & 1) != 0;
      gemm.right_transposed = (form & 2) != 0;
      gemm.accumulate = (form & 4) != 0;
      gemm.output = bench.put(std::vector<float>(rows * columns, gemm.accumulate ? 3 : NAN));
      bench.device().multiply(gemm);
      const std::vector<float> found = bench.get(gemm.output);
      for (Index at = 0; at < rows * columns; ++at) {
        ASSERT_NEAR(found[at], (gemm.accumulate ? 3 : 0) + plain_sum(gemm, left, right, at), 2e-4)
            << rows << " x " << columns << " x " << depth << ", form " << form;
      }
    }
  }
}

TEST(RoundedProducts, ConvolutionsMatchPlainLoopsAndReadNoFloats) {
  using Pass = Convolution::Pass;
  constexpr Index kRows = 8;
  Workbench bench(make_cpu_for_bf16(2));
  for (const ConvolutionShape shape : {ConvolutionShape{4, 20, 16, 32, 8, 4},
                                       {32, 14, 14, 64, 4, 2},
                                       {64, 5, 4, 64, 3, 1},
                                       {3, 5, 7, 5, 3, 1},
                                       {1, 4, 4, 1, 1, 3},
                                       {3, 8, 7, 5, 3, 2, 1}}) {
    std::array given = {bench.noise(kRows * shape.height * shape.width * shape.channels),
                        bench.noise(shape.filters * shape.filter_size()),
                        bench.noise(kRows * shape.output_positions() * shape.filters)};
    const Convolution::Rounded rounded{put_rounded(bench, given[0]), put_rounded(bench, given[1]),
                                       put_rounded(bench, given[2])};
    const auto wanted = plain_convolution(shape, given);
    const auto unread = [&](std::size_t i) { return bench.put(std::vector<float>(given.at(i).size(), NAN)); };
    for (std::size_t replaced = 0; const Pass pass : {Pass::kInputGradient, Pass::kFilterGradient, Pass::kForward}) {
      const Convolution convolution{.pass = pass,
                                    .shape = shape,
                                    .rows = kRows,
                                    .input = unread(0),
                                    .filters = unread(1),
                                    .output = unread(2),
                                    .rounded = rounded};
      bench.device().convolve(convolution);
      const std::vector<float> found = bench.get(convolution.replaced());
      for (std::size_t i = 0; i < found.size(); ++i)
        ASSERT_NEAR(found[i], wanted.at(replaced)[i], 1e-3) << convolution.describe();
      ++replaced;
    }
  }
}

}  // namespace lockstep
