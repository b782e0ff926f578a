#include <future>
#include <numeric>

#include "backends.hpp"
#include "device/im2col_convolution.hpp"
#include "nn/optimizer.hpp"
#include "plain_loops.hpp"

namespace lockstep {

namespace {

// Rows, columns and depth: one for each way through the CPU's tiles, their ragged edges, its pieces and its library.
const std::vector<std::array<Index, 3>> kProductShapes = {
    {1, 1, 1},     {8, 64, 4}, {8, 64, 64},  {37, 2, 64}, {2, 64, 301},  {64, 3, 259}, {1, 8, 1100},   {13, 83, 5},
    {70, 130, 90}, {3, 17, 2}, {300, 1, 64}, {4, 7, 19},  {90, 5, 1030}, {61, 64, 64}, {9, 1000, 530}, {5, 3, 16}};

}  // namespace

TEST_P(Backend, ProductsMatchPlainLoops) {
  for (const auto& [rows, columns, depth] : kProductShapes) {
    const std::vector<float> left = bench().noise(rows * depth);
    const std::vector<float> right = bench().noise(depth * columns);
    Gemm gemm{{}, bench().put(left), bench().put(right), rows, columns, depth};
    for (int form = 0; form < 8; ++form) {
      gemm.left_transposed = (form & 1) != 0;
      gemm.right_transposed = (form & 2) != 0;
      gemm.accumulate = (form & 4) != 0;
      // One element more, which must be left alone; and NaN where the old output must not be read.
      std::vector<float> before =
          gemm.accumulate ? bench().noise(rows * columns) : std::vector<float>(rows * columns, NAN);
      before.push_back(42);
      gemm.output = bench().put(before);
      device().multiply(gemm);
      const std::vector<float> after = bench().get(gemm.output);
      ASSERT_EQ(after.back(), 42);
      for (Index at = 0; at < rows * columns; ++at) {
        ASSERT_NEAR(after[at], (gemm.accumulate ? before[at] : 0) + plain_sum(gemm, left, right, at),
                    1e-5 * std::sqrt(depth))
            << rows << " x " << columns << " x " << depth << ", form " << form;
      }
    }
  }
}

TEST_P(Backend, AProductFinishesItsLayerInEitherDirection) {
  for (const auto& [rows, columns, depth] : kProductShapes) {
    const std::vector<float> left = bench().noise(rows * depth);
    const std::vector<float> right = bench().noise(depth * columns);
    const std::vector<float> bias = bench().noise(columns);
    const std::vector<float> activated = bench().noise(rows * columns, 0.3F);
    Gemm backward{bench().put(activated), bench().put(left), bench().put(right), rows, columns, depth};
    Gemm forward = backward;
    forward.right_transposed = true;
    forward.bias = bench().put(bias);
    backward.activated = bench().put(activated);
    for (const Activation activation : {Activation::kRelu, Activation::kTanh}) {
      forward.activation = backward.activation = activation;
      device().multiply(forward);
      const std::vector<float> outputs = bench().get(forward.output);
      device().multiply(backward);
      const std::vector<float> gradients = bench().get(backward.output);
      for (Index at = 0; at < rows * columns; ++at) {
        const double sum = plain_sum(forward, left, right, at) + bias[at % columns];
        const bool relu = activation == Activation::kRelu;
        const double grad = relu ? static_cast<double>(activated[at] > 0) : 1 - activated[at] * activated[at];
        ASSERT_NEAR(outputs[at], relu ? std::max(sum, 0.0) : std::tanh(sum), 1e-5 * std::sqrt(depth))
            << rows << " x " << columns << " x " << depth;
        ASSERT_NEAR(gradients[at], grad * plain_sum(backward, left, right, at), 1e-5 * std::sqrt(depth))
            << rows << " x " << columns << " x " << depth;
      }
    }
  }
}

TEST_P(Backend, ConvolutionsMatchPlainLoops) {
  using Pass = Convolution::Pass;
  constexpr Index kRows = 3;
  const DeviceSpan<std::byte> workspace =
      bench().memory().device<std::byte>("workspace", {WorkspaceLimits::kMinWorkspace});
  for (const ConvolutionShape shape : {ConvolutionShape{4, 21, 24, 32, 8, 4},
                                       {32, 9, 8, 16, 4, 2},
                                       {16, 11, 11, 14, 3, 1},
                                       {8, 14, 13, 6, 2, 1},
                                       {3, 5, 7, 5, 3, 1},
                                       {1, 4, 4, 1, 1, 3},
                                       {7, 6, 5, 4, 5, 1, 2},
                                       {3, 8, 7, 5, 3, 2, 1}}) {
    const std::array given = {bench().noise(kRows * shape.height * shape.width * shape.channels),
                              bench().noise(shape.filters * shape.filter_size()),
                              bench().noise(kRows * shape.output_positions() * shape.filters)};
    const auto wanted = plain_convolution(shape, given);
    for (std::size_t replaced = 0; const Pass pass : {Pass::kInputGradient, Pass::kFilterGradient, Pass::kForward}) {
      // The back end's own way; then im2col, with room for all patches and for a few that straddle the images.
      for (const Index patches : {0, 1000, 7}) {
        const std::array arrays = {bench().put(given[0]), bench().put(given[1]), bench().put(given[2])};
        Convolution convolution{pass, shape, kRows, arrays[0], arrays[1], arrays[2], workspace};
        if (patches == 0) {
          device().convolve(convolution);
        } else {
          convolution.workspace = workspace.subspan(0, patches * shape.filter_size() * Bytes{sizeof(float)});
          convolve_by_im2col(device(), convolution);
        }
        const std::vector<float> found = bench().get(arrays.at(replaced));
        for (std::size_t i = 0; i < found.size(); ++i)
          ASSERT_NEAR(found[i], wanted.at(replaced)[i], 1e-3) << convolution.describe() << ", patches " << patches;
      }
      ++replaced;
    }
  }
}

namespace {

// An LSTM in doubles, one sequence after another, with gradients by central differences.
struct PlainLstm {
  struct Result {
    std::vector<double> output;
    std::vector<double> last_cell;
  };

  PlainLstm(Workbench& bench, Index input_count, Index unit_count, std::vector<std::int32_t> steps)
      : inputs(input_count), width(unit_count), lengths(std::move(steps)) {
    rows = std::reduce(lengths.begin(), lengths.end());
    // Spaced as a network's parameters are.
    for (std::size_t i = 0; i < 4; ++i) starts.at(i + 1) = starts.at(i) + round_up(sizes().at(i), Index{16});
    weights = bench.noise(starts.back(), 0.4F);
    input = bench.noise(rows * inputs);
    first_hidden = bench.noise(std::ssize(lengths) * width);
    first_cell = bench.noise(std::ssize(lengths) * width);
    output_gradient = bench.noise(rows * width);
  }

  std::array<Index, 4> sizes() const { return {4 * width * inputs, 4 * width * width, 4 * width, 4 * width}; }

  template <class T>
  LstmWeights<T> tensors(DeviceSpan<T> flat) const {
    const auto part = [&](std::size_t i) { return flat.subspan(starts.at(i), sizes().at(i)); };
    return {part(0), part(1), part(2), part(3)};
  }

  Result run() const {
    Result result{std::vector<double>(rows * width), {first_cell.begin(), first_cell.end()}};
    for (Index sequence = 0; sequence < std::ssize(lengths); ++sequence) {
      std::vector<double> hidden(first_hidden.begin() + sequence * width, first_hidden.end());
      for (Index step = 0, row = sequence; step < lengths[sequence]; ++step) {
        for (Index unit = 0; unit < width; ++unit) {
          const auto sum = [&](Index gate) {
            const Index at = gate * width + unit;
            double total = double{weights[starts[2] + at]} + weights[starts[3] + at];
            for (Index k = 0; k < inputs; ++k) total += double{weights[at * inputs + k]} * input[row * inputs + k];
            for (Index k = 0; k < width; ++k) total += weights[starts[1] + at * width + k] * hidden[k];
            return total;
          };
          const auto gate = [&](Index which) { return 1 / (1 + std::exp(-sum(which))); };
          double& cell = result.last_cell[sequence * width + unit];
          cell = gate(1) * cell + gate(0) * std::tanh(sum(2));
          result.output[row * width + unit] = gate(3) * std::tanh(cell);
        }
        std::copy_n(result.output.begin() + row * width, width, hidden.begin());
        row += std::ranges::count_if(lengths, [&](Index length) { return length > step; });
      }
    }
    return result;
  }

  // `variables` is one of this object's own vectors.
  std::vector<double> grads(std::vector<float>& variables) const {
    std::vector<double> found;
    for (float& variable : variables) {
      const auto loss_at = [&](float value) {
        variable = value;
        return std::inner_product(output_gradient.begin(), output_gradient.end(), run().output.begin(), 0.0);
      };
      const float middle = variable;
      const float above = middle + 1e-4F;
      const float below = middle - 1e-4F;
      found.push_back((loss_at(above) - loss_at(below)) / (above - below));
      variable = middle;
    }
    return found;
  }

  Index inputs;
  Index width;
  std::vector<std::int32_t> lengths;
  Index rows = 0;
  std::array<Index, 5> starts{};
  std::vector<float> weights, input, first_hidden, first_cell, output_gradient;
};

// `found` is `wanted` plus `offset`, and then one element that must have been left alone.
void expect_lstm_array(const std::vector<float>& found, const std::vector<double>& wanted, const char* what,
                       float offset = 0) {
  ASSERT_EQ(found.size(), wanted.size() + 1);
  ASSERT_EQ(found.back(), 42) << what;
  for (std::size_t i = 0; i < wanted.size(); ++i) ASSERT_NEAR(found[i] - offset, wanted[i], 5e-5) << what << ' ' << i;
}

}  // namespace

TEST_P(Backend, LstmsMatchPlainLoops) {
  using Pass = LstmCall::Pass;
  const DeviceSpan<std::byte> workspace =
      bench().memory().device<std::byte>("workspace", {2 * WorkspaceLimits::kMinWorkspace});
  const auto guarded = [&](Index count, float value) {
    std::vector<float> values(count + 1, value);
    values.back() = 42;
    return bench().put(values);
  };
  // Widths that are multiples of 4 leave no gaps between the tensors.
  for (PlainLstm plain :
       {PlainLstm(bench(), 5, 8, {4, 4, 3, 1}), PlainLstm(bench(), 3, 5, {3, 2, 2}),
        PlainLstm(bench(), 7, 4, {1, 1, 1}), PlainLstm(bench(), 2, 4, {9, 1, 1, 1}), PlainLstm(bench(), 1, 1, {150})}) {
    const PlainLstm::Result wanted = plain.run();
    const std::vector<double> weight_slopes = plain.grads(plain.weights);
    const std::vector<double> input_slopes = plain.grads(plain.input);
    // A GPU changes method somewhere among these sizes, and must do so for both passes at once.
    for (Bytes limits = workspace.size(); limits > 256; limits = std::min(limits, 12 * kKiB) - 256) {
      SCOPED_TRACE(fmt::format("width {}, {} rows, workspace {}", plain.width, plain.rows, limits));
      LstmCall job{.inputs = plain.inputs,
                   .width = plain.width,
                   .sequences = {{}, plain.rows},
                   .weights = plain.tensors<const float>(bench().put(plain.weights)),
                   .input = bench().put(plain.input),
                   .first_hidden = bench().put(plain.first_hidden),
                   .first_cell = bench().put(plain.first_cell),
                   .output = guarded(plain.rows * plain.width, NAN),
                   .last_cell = guarded(std::ssize(plain.first_cell), NAN),
                   .kept = bench().put(std::vector<float>(plain.rows * plain.width * LstmCall::kKeptFloats, NAN)),
                   .workspace = workspace.subspan(0, limits),
                   .output_gradient = bench().put(plain.output_gradient)};
      const auto run = [&](Pass pass) {
        std::vector<std::int32_t> lengths = plain.lengths;
        job.pass = pass;
        job.sequences.lengths = lengths;
        device().launch(Fill{workspace.as<float>().subspan(0, 4 * kKiB), NAN});
        device().run_lstm(job);
        std::ranges::fill(lengths, 0);
        device().synchronize();
      };
      run(Pass::kInfer);
      expect_lstm_array(bench().get(job.output), wanted.output, "inferred output");
      expect_lstm_array(bench().get(job.last_cell), wanted.last_cell, "last cell");

      for (const bool wants_input_gradient : {true, false}) {
        const DeviceSpan<float> sums = guarded(plain.starts.back(), 1);
        job.output = guarded(plain.rows * plain.width, NAN);
        job.input_gradient = {};
        job.weight_gradients = {};
        run(Pass::kForward);
        expect_lstm_array(bench().get(job.output), wanted.output, "output");
        if (wants_input_gradient) job.input_gradient = guarded(plain.rows * plain.inputs, NAN);
        job.weight_gradients = plain.tensors(sums);
        run(Pass::kBackward);
        expect_lstm_array(bench().get(sums), weight_slopes, "weight gradient", 1);
        if (wants_input_gradient) expect_lstm_array(bench().get(job.input_gradient), input_slopes, "input gradient");
      }
      if (HasFailure()) return;
    }
  }
}

TEST_P(Backend, ActivationsMatchTheCLibrary) {
  std::vector<float> inputs = {0, INFINITY, -INFINITY, 1e30F, -1e30F};
  for (int i = -1200; i < 300; ++i)
    inputs.insert(inputs.end(), {std::exp(static_cast<float>(i) / 70), -std::exp(static_cast<float>(i) / 70)});
  inputs.push_back(NAN);
  const auto check = [&]<class Function>(Function, auto reference, float relative_error = 0) {
    const DeviceSpan<float> values = bench().put(inputs);
    device().launch(BiasActivate<Function>{values, bench().put(std::vector<float>(inputs.size()))});
    const std::vector<float> outputs = bench().get(values);
    EXPECT_TRUE(std::isnan(outputs.back()));
    for (std::size_t i = 0; i + 1 < inputs.size(); ++i) {
      const float wanted = reference(inputs[i]);
      if (std::abs(outputs[i] - wanted) < relative_error * std::abs(wanted) && std::abs(outputs[i]) <= 1) continue;
      ASSERT_FLOAT_EQ(outputs[i], wanted) << inputs[i];
    }
  };
  const float tanh_error = GetParam() == "gpu" ? 0 : 6e-7F;  // LayerTanh's, and rounding
  check(
      Tanh{}, [](double x) { return static_cast<float>(std::tanh(x)); }, tanh_error);
  check(Relu{}, [](float x) { return std::max(x, 0.F); });
  check(Elu{}, [](double x) { return static_cast<float>(x > 0 ? x : std::expm1(x)); });
}

namespace {

// Three steps on gradients that every caller draws alike; the second is poisoned if asked.
std::vector<float> take_steps(Workbench& bench, OptimizerMethod method, std::optional<float> poison, Index& applied) {
  Graph graph;
  graph.add_dense("wide", graph.add({.name = "input", .width = 300}), 300);
  const Network network(bench.memory(), graph, {}, {1});
  const Backward backward(bench.memory(), network);
  Optimizer optimizer(bench.memory(), network, {{}, 0.5F, 0, method});
  optimizer.begin(bench.device(), {.learning_rate = 0.01F});
  for (int step = 0; step < 3; ++step) {
    std::vector<float> totals = bench.noise(backward.totals().size());
    totals[backward.gradient().size() + kSampleCountStat] = 7;
    if (poison && step == 1) totals[12'345] = *poison;
    bench.write(backward.totals(), totals);
    optimizer.apply(bench.device(), backward);
  }
  applied = optimizer.outcome(bench.device()).applied;
  return bench.get(network.parameters());
}

}  // namespace

// Replicated state must not drift apart on a mix of processors.
TEST_P(Backend, TheOptimizerGivesTheSameBitsEverywhere) {
  Workbench plain(make_cpu_device(VectorSet::kBaseline));
  for (const OptimizerMethod method : {OptimizerMethod::kAdam, OptimizerMethod::kRmsProp}) {
    Index applied = 0;
    const std::vector<float> wanted = take_steps(plain, method, std::nullopt, applied);
    EXPECT_NE(wanted.front(), 0);
    EXPECT_TRUE(take_steps(bench(), method, std::nullopt, applied) == wanted);
    EXPECT_EQ(applied, 3);
  }
}

TEST_P(Backend, TheOptimizerStopsAtAGradientThatIsNotFinite) {
  for (const float poison : {NAN, INFINITY}) {
    Index applied = 0;
    const std::vector<float> parameters = take_steps(bench(), OptimizerMethod::kAdam, poison, applied);
    EXPECT_EQ(applied, 1);
    EXPECT_TRUE(std::ranges::all_of(parameters, [](float value) { return std::abs(value) <= 0.01F; }));
  }
}

TEST_P(Backend, AnyThreadMayUseTheDevice) {
  const DeviceSpan<float> values = bench().put(std::vector<float>(3));
  std::vector<float> seen;
  std::async(std::launch::async, [&] {
    const DeviceMemory more = device().allocate(kKiB);
    device().launch(Fill{values, 5});
    seen = bench().get(values);
  }).get();
  EXPECT_EQ(seen, std::vector<float>(3, 5));
}

}  // namespace lockstep
