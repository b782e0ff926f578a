#include "backends.hpp"
#include "plain_loops.hpp"

namespace lockstep {
namespace {

// With zeros of both signs, as a ReLU's gradient has.
std::vector<float> rectified(std::vector<float> values, float threshold) {
  for (float& value : values) value *= value > threshold ? 1 : 0;
  return values;
}

// From all zeros to none.
constexpr std::array kThresholds = {9.F, 1.F, 0.F, -9.F};

std::vector<float> product_on(Workbench& bench, Gemm gemm, const std::array<std::vector<float>, 3>& given,
                              int epilogue) {
  gemm.output = bench.put(gemm.accumulate ? given[2] : std::vector<float>(given[2].size(), NAN));
  gemm.left = bench.put(given[0]);
  gemm.right = bench.put(given[1]);
  if (epilogue > 0) gemm.activation = Activation::kRelu;
  if (epilogue == 1) gemm.bias = bench.put(given[2]).subspan(0, gemm.columns);
  if (epilogue == 2) gemm.activated = bench.put(given[2]);
  bench.device().multiply(gemm);
  return bench.get(gemm.output);
}

}  // namespace

TEST(SparseProducts, MatchPlainLoopsWithTheSameBitsOnAnyNumberOfThreads) {
  const std::vector<std::array<Index, 3>> shapes = {
      {1, 64, 64}, {17, 64, 33}, {61, 128, 130}, {521, 64, 250}, {90, 576, 167}};
  for (const auto& [rows, columns, depth] : shapes) {
    for (int form = 0; form < 8; ++form) {
      Workbench one(make_cpu_device());
      Workbench three(make_cpu_device(widest_vector_set(), 3));
      const std::array given = {rectified(one.noise(rows * depth), kThresholds.at((form + rows) % 4)),
                                one.noise(depth * columns), one.noise(rows * columns)};
      const Gemm gemm{.rows = rows,
                      .columns = columns,
                      .depth = depth,
                      .left_transposed = (form & 1) != 0,
                      .right_transposed = (form & 2) != 0,
                      .accumulate = (form & 4) != 0,
                      .left_is_sparse = true};
      const std::array found = {product_on(one, gemm, given, 0), product_on(one, gemm, given, 1),
                                product_on(one, gemm, given, 2)};
      SCOPED_TRACE(fmt::format("{} x {} x {}, form {}", rows, columns, depth, form));
      ASSERT_TRUE(found[1] == product_on(three, gemm, given, 1));
      for (Index at = 0; at < rows * columns; ++at) {
        const double sum = (gemm.accumulate ? given[2][at] : 0) + plain_sum(gemm, given[0], given[1], at);
        ASSERT_NEAR(found[0][at], sum, 2e-4);
        ASSERT_NEAR(found[1][at], std::max(sum + given[2][at % columns], 0.0), 2e-4);
        ASSERT_NEAR(found[2][at], given[2][at] > 0 ? sum : 0, 2e-4);
      }
    }
  }
}

TEST(SparseProducts, DoNotSkipWhatIsNotANumber) {
  constexpr Index kSide = 64;
  Workbench bench(make_cpu_device());
  std::array given = {std::vector<float>(kSide * kSide), bench.noise(kSide * kSide), bench.noise(kSide * kSide)};
  given[0][5 * kSide + 5] = NAN;
  for (const bool transposed : {false, true}) {
    const std::vector<float> found = product_on(
        bench, {.rows = kSide, .columns = kSide, .depth = kSide, .left_transposed = transposed, .left_is_sparse = true},
        given, 1);
    for (Index at = 0; at < kSide * kSide; ++at) ASSERT_EQ(std::isnan(found[at]), at / kSide == 5);
  }
}

// The Nature CNN's layers, one whose patches leave pixels out, and one with more positions than a block of rows.
TEST(SparseProducts, ConvolutionsMatchPlainLoopsWithTheSameBitsOnAnyNumberOfThreads) {
  using Pass = Convolution::Pass;
  constexpr Index kRows = 11;
  for (std::size_t turn = 0; const ConvolutionShape shape : {ConvolutionShape{4, 36, 28, 32, 8, 4},
                                                             {32, 20, 20, 64, 4, 2},
                                                             {64, 9, 7, 128, 3, 1},
                                                             {64, 9, 10, 64, 2, 3},
                                                             {32, 25, 24, 64, 2, 1},
                                                             {16, 5, 5, 13, 2, 1}}) {
    Workbench one(make_cpu_device());
    Workbench three(make_cpu_device(widest_vector_set(), 3));
    const std::array given = {
        rectified(one.noise(kRows * shape.height * shape.width * shape.channels), 0),
        one.noise(shape.filters * shape.filter_size()),
        rectified(one.noise(kRows * shape.output_positions() * shape.filters), kThresholds.at(1 + turn++ % 3))};
    const std::vector<float> bias = one.noise(shape.filters);
    auto wanted = plain_convolution(shape, given);
    for (std::size_t i = 0; i < wanted[2].size(); ++i)
      wanted[2][i] = std::max(wanted[2][i] + bias[i % bias.size()], 0.0);
    for (std::size_t replaced = 0; const Pass pass : {Pass::kInputGradient, Pass::kFilterGradient, Pass::kForward}) {
      Convolution convolution{.pass = pass,
                              .shape = shape,
                              .rows = kRows,
                              .activation = Activation::kRelu,
                              .input_is_sparse = true,
                              .gradient_is_sparse = true};
      const auto run_on = [&](Workbench& bench) {
        convolution.input = bench.put(given[0]);
        convolution.filters = bench.put(given[1]);
        convolution.output = bench.put(given[2]);
        if (pass == Pass::kForward) convolution.bias = bench.put(bias);
        bench.device().convolve(convolution);
        return bench.get(convolution.replaced());
      };
      const std::vector<float> found = run_on(one);
      ASSERT_TRUE(found == run_on(three)) << convolution.describe();
      for (std::size_t i = 0; i < found.size(); ++i)
        ASSERT_NEAR(found[i], wanted.at(replaced)[i], 1e-3 + 1e-5 * std::abs(wanted.at(replaced)[i]))
            << convolution.describe();
      ++replaced;
    }
  }
}

}  // namespace lockstep
