// The layers as a GPU runs them, against the CPU's, which gradient_test.cpp holds to finite differences.
#include "backends.hpp"
#include "nn/backward.hpp"
#include "runtime/path_choice.hpp"
#include "runtime/self_check.hpp"
#include "widening_cpu.hpp"

namespace lockstep {
namespace {

struct LayersCase {
  const char* name;
  Graph graph;
  std::vector<Index> micro_batches;
  bool ragged = false;
};

// Vectors and actions, joined, through a layer norm into a trunk that two heads read.
Graph critic_with_two_heads(Activation activation, Index inputs, Index width) {
  Graph graph;
  const Index seen = graph.add({.name = "seen", .width = inputs});
  const Index action = graph.add({.name = "action", .width = 3, .takes_gradient = true});
  const Index first = graph.add_dense("first", graph.add({"both", LayerKind::kJoin, {seen, action}}), width);
  const Index norm = graph.add({.name = "norm", .kind = LayerKind::kNorm, .inputs = {first}, .activation = activation});
  const Index trunk = graph.add_dense("trunk", graph.add_dense("second", norm, 45, activation), 21, activation);
  graph.add(
      {"heads", LayerKind::kJoin, {graph.add_dense("a", trunk, 2, Activation::kTanh), graph.add_dense("b", trunk, 1)}});
  return graph;
}

// More convolutions than one launch can copy the filters of, and one of 1 x 1.
Graph deep_encoder(Activation activation) {
  Graph graph;
  Index last = graph.add({.name = "image", .width = 2, .image_height = 9, .image_width = 7});
  const Index action = graph.add({.name = "action", .width = 2, .takes_gradient = true});
  for (Index i = 0; i < 10; ++i) {
    last = graph.add({.name = fmt::format("filters {}", i),
                      .kind = LayerKind::kConvolution,
                      .inputs = {last},
                      .width = 3 + i % 3,
                      .activation = activation,
                      .kernel = i == 4 ? 1 : 3,
                      .stride = i == 8 ? 2 : 1,
                      .padding = i == 4 ? 0 : 1});
  }
  graph.add_dense("out", graph.add_dense("dense", graph.add({"flat", LayerKind::kJoin, {last, action}}), 9, activation),
                  2);
  return graph;
}

std::vector<LayersCase> layers_cases(Activation activation) {
  return {{"narrow", critic_with_two_heads(activation, 6, 19), {7, 3}},
          {"tall", critic_with_two_heads(activation, 2, 5), {601, 530}},
          {"padded", critic_with_two_heads(activation, 258, 256), {5, 4}},
          {"images", deep_encoder(activation), {11, 2}},
          {"ragged images", deep_encoder(activation), {7}, true}};
}

// Every array that the passes over these micro-batches give, from numbers that each caller draws alike.
std::map<std::string, std::vector<float>> run_layers(Workbench& bench, const LayersCase& job, const GpuPaths& paths) {
  const Graph& graph = job.graph;
  Device& device = bench.device();
  const Network network(bench.memory(), graph, {}, {job.micro_batches.front(), kMiB, {}, paths});
  const Backward backward(bench.memory(), network);
  Random random(3, Purpose::kSelfCheck, 0, 0);
  const auto draw = [&](Index count, float scale = 1, float mean = 0) {
    std::vector<float> values(count);
    for (float& value : values) value = mean + scale * random.normal();
    return values;
  };
  for (const Tensor& tensor : network.layout().tensors()) {
    const float scale = tensor.shape.size() == 1
                            ? 0.2F
                            : std::sqrt(static_cast<float>(tensor.shape.front()) / static_cast<float>(tensor.size()));
    bench.write(tensor.in(network.parameters()), draw(tensor.size(), scale, tensor.initial));
    device.launch(Fill{tensor.in(backward.totals()), NAN});
  }
  device.launch(Fill{backward.loss_stats(), NAN});

  std::map<std::string, std::vector<float>> found;
  const auto append = [&](const std::string& name, DeviceSpan<float> array) {
    std::ranges::copy(bench.get(array), std::back_inserter(found[name]));
  };
  const Index last = graph.size() - 1;
  backward.start_gradient(device);
  for (const Index rows : job.micro_batches) {
    // The first input is read from elsewhere, and the second from the network's own array.
    const std::array inputs = {bench.put(draw(rows * graph[0].size()))};
    bench.write(network.output(1, rows), draw(rows * graph[1].size()));
    const Batch batch{.rows = rows, .ragged = job.ragged, .inputs = inputs};
    const std::vector<float> at_output = draw(rows * graph[last].size(), 1, 0.5F);
    network.forward(device, batch);
    append("outputs", network.output(last, rows));
    bench.write(backward.output_gradient(last, rows), at_output);
    backward.add(device, batch);
    backward.add_columns(device, backward.loss_stats(), bench.put(draw(rows * kLossStatsWidth)));
    bench.write(backward.output_gradient(last, rows), at_output);
    backward.to_inputs(device, batch);
    append("input gradient", backward.output_gradient(1, rows));
  }
  for (const Tensor& tensor : network.layout().tensors()) append(tensor.name, tensor.in(backward.totals()));
  append("totals", backward.totals());
  append("loss statistics", backward.loss_stats());
  return found;
}

void expect_the_cpus_layers(Workbench& bench, Activation activation, const GpuPaths& paths, double tolerance) {
  Workbench cpu(make_cpu_device());
  for (const LayersCase& job : layers_cases(activation)) {
    auto found = run_layers(bench, job, paths);
    for (const auto& [name, wanted] : run_layers(cpu, job, {}))
      EXPECT_LT(relative_error(found[name], wanted), tolerance)
          << job.name << ", " << activation_name(activation) << ": " << name;
  }
}

bool has_bf16_or_refuses_it() {
  const GpuInfo card = survey_usable_gpus().cards.back();
  if (card.architecture >= 80) return true;
  EXPECT_THROW(paths_to_try({.bf16 = true}, {}, Machine{{{.gpu = card}}}), Error);
  return false;
}

// By the definition: 8 significant bits, and ties to even.
double rounded_to_8_bits(double value) {
  int exponent = 0;
  const double fraction = std::frexp(value, &exponent);
  return std::ldexp(std::nearbyint(256 * fraction), exponent - 8);
}

}  // namespace

TEST_P(Backend, AGpusLayersGiveWhatTheCpusDo) {
  if (GetParam() != "gpu" && GetParam() != "baseline") GTEST_SKIP() << "a GPU's kernels are compiled once for the CPU";
  for (const bool cublaslt : {false, true}) {
    if (GetParam() == "gpu") static_cast<Gpu&>(device()).set_methods({.epilogues = cublaslt});
    for (const Activation activation : {Activation::kRelu, Activation::kElu})
      expect_the_cpus_layers(bench(), activation, {.cublaslt = cublaslt}, 1e-4);
  }
}

TEST_P(Backend, LayersInBf16GiveNearlyWhatTheCpusDo) {
  if (GetParam() != "gpu") GTEST_SKIP() << "a CPU rounds other layers";
  if (!has_bf16_or_refuses_it()) return;
  for (const bool cublaslt : {false, true}) {
    static_cast<Gpu&>(device()).set_methods({.epilogues = cublaslt});
    expect_the_cpus_layers(bench(), Activation::kElu, {.cudnn_convolutions = true, .cublaslt = cublaslt, .bf16 = true},
                           4e-2);
  }
}

TEST(Bf16, ACpuRoundsItsConvolutionsAndWideLayersAndNoOthers) {
  Workbench rounded(make_cpu_for_bf16());
  Workbench plain(make_cpu_device());
  expect_the_cpus_layers(rounded, Activation::kElu, {.bf16 = true}, 4e-2);
  for (const LayersCase& job : layers_cases(Activation::kElu)) {
    const bool is_narrow = job.name == std::string_view("narrow") || job.name == std::string_view("tall");
    EXPECT_EQ(run_layers(rounded, job, {.bf16 = true})["outputs"] == run_layers(plain, job, {})["outputs"], is_narrow)
        << job.name;
  }
}

TEST_P(Backend, HiddenLayersReadBf16AndAllElseKeepsFullPrecision) {
  if (GetParam() != "gpu") GTEST_SKIP() << "a CPU rounds other layers";
  if (!has_bf16_or_refuses_it()) return;
  constexpr Index kRows = 3;
  constexpr Index kInputs = 11;
  constexpr Index kWidth = 5;
  Graph graph;
  const Index hidden = graph.add_dense("hidden", graph.add({.name = "input", .width = kInputs}), kWidth);
  const Index out = graph.add_dense("out", hidden, 1);
  const Network network(bench().memory(), graph, {}, {.rows = kRows, .paths = {.cublaslt = true, .bf16 = true}});
  const Backward backward(bench().memory(), network);
  const std::vector<float> input = bench().noise(kRows * kInputs);
  const std::vector<float> at_output = bench().noise(kRows);
  const std::vector<float> parameters = bench().noise(network.parameters().size());
  bench().write(network.parameters(), parameters);
  bench().write(network.output(0, kRows), input);
  network.forward(device(), {kRows});
  bench().write(backward.output_gradient(out, kRows), at_output);
  backward.start_gradient(device());
  backward.add(device(), {kRows});

  const ParameterLayout& layout = network.layout();
  std::vector<double> outputs(kRows, parameters[layout.bias(out).offset]);
  std::vector<double> gradient(layout.weight(out).offset);
  for (Index row = 0; row < kRows; ++row) {
    for (Index unit = 0; unit < kWidth; ++unit) {
      const float at_unit = at_output[row] * parameters[layout.weight(out).offset + unit];
      double sum = parameters[layout.bias(hidden).offset + unit];
      for (Index k = 0; k < kInputs; ++k) {
        sum += rounded_to_8_bits(input[row * kInputs + k]) * rounded_to_8_bits(parameters[unit * kInputs + k]);
        gradient[unit * kInputs + k] += rounded_to_8_bits(at_unit) * rounded_to_8_bits(input[row * kInputs + k]);
      }
      gradient[layout.bias(hidden).offset + unit] += at_unit;
      outputs[row] += sum * parameters[layout.weight(out).offset + unit];
    }
  }
  const auto error = [&](DeviceSpan<float> found, const std::vector<double>& wanted) {
    return relative_error(bench().get(found.subspan(0, std::ssize(wanted))), {wanted.begin(), wanted.end()});
  };
  EXPECT_LT(error(network.output(out, kRows), outputs), 1e-5);
  EXPECT_LT(error(backward.gradient(), gradient), 1e-5);
  EXPECT_EQ(bench().get(network.parameters()), parameters);
}

// On a card this shows that cuBLASLt offers them, for shapes that are too large for SmallProduct.
TEST_P(Backend, AWideReluLayerIsOneCallForwardAndTwoBack) {
  if (GetParam() != "gpu") GTEST_SKIP() << "only a GPU has cuBLASLt";
  constexpr Index kSide = 272;
  ASSERT_FALSE(SmallProduct::suits(kSide, kSide, kSide));
  const auto matrix = [&] { return bench().put(bench().noise(kSide * kSide)); };
  const Gemm plain{matrix(), matrix(), matrix(), kSide, kSide, kSide};
  Gemm forward = plain;
  forward.right_transposed = true;
  forward.activation = Activation::kRelu;
  forward.bias = bench().put(bench().noise(kSide));
  forward.mask = bench().memory().device<std::byte>("mask", {kSide, Gemm::mask_row_bytes(kSide)});
  ASSERT_EQ(device().multiply_fused(forward), Fused::kEpilogueAndMask);
  Gemm to_input = plain;
  to_input.output = matrix();
  to_input.activation = Activation::kRelu;
  to_input.activated = forward.output;
  to_input.mask = forward.mask;
  EXPECT_EQ(device().multiply_fused(to_input), Fused::kEpilogue);
  Gemm to_weight = plain;
  to_weight.left_transposed = true;
  to_weight.left_sums = bench().put(bench().noise(kSide));
  EXPECT_EQ(device().multiply_fused(to_weight), Fused::kEpilogue);
  device().synchronize();
}

TEST(Bf16, RoundsToNearestAndKeepsWhatIsNotFinite) {
  for (std::uint32_t bits = 0x3F7F'0000; bits < 0x3F82'0000; bits += 0x2000) {
    for (const float value : {std::bit_cast<float>(bits), -std::bit_cast<float>(bits + 1)})
      EXPECT_EQ(Bf16::nearest(value).widened(), rounded_to_8_bits(value)) << value;
  }
  EXPECT_EQ(Bf16::nearest(-INFINITY).widened(), -INFINITY);
  for (const std::uint32_t nan : {0x7F80'0001U, 0xFFFF'FFFFU})
    EXPECT_TRUE(std::isnan(Bf16::nearest(std::bit_cast<float>(nan)).widened()));
}

TEST(Bf16, IsRefusedIfAnyCardIsOlderThanAmpere) {
  Machine machine{{{.gpu = {.architecture = 90}}, {.host = "old", .gpu = {.name = "T4", .architecture = 75}}}};
  EXPECT_EQ(paths_to_try({}, {}, machine).bf16, false);
  try {
    paths_to_try({.bf16 = true}, {}, machine);
    ADD_FAILURE();
  } catch (const Error& error) {
    EXPECT_NE(std::string(error.what()).find("the T4 on old is sm_75; set device.precision=fp32"), std::string::npos);
  }
  machine.placements.pop_back();
  EXPECT_EQ(paths_to_try({.bf16 = true}, {}, machine).bf16, true);
}

TEST(PaddedRows, AreMultiplesOf16BytesWhereTensorCoresReadThem) {
  const auto padded = [](Index inputs, const GpuPaths& paths) {
    Graph graph;
    graph.add_dense("out", graph.add_dense("wide", graph.add({.name = "input", .width = inputs}), 512), 21);
    MemoryLayout layout;
    const Network network(MemoryScope(layout), graph, {}, {.rows = 4, .paths = paths});
    EXPECT_EQ(network.layout().weight(1).shape, (Shape{512, inputs}));
    return network.operands().padded_width(1);
  };
  EXPECT_EQ(padded(783, {.tf32 = true, .cublaslt = true}), 784);
  EXPECT_EQ(padded(838, {.tf32 = true, .cublaslt = false}), 840);
  EXPECT_EQ(padded(833, {.cublaslt = true, .bf16 = true}), 840);
  EXPECT_EQ(padded(783, {.tf32 = false, .cublaslt = true}), 783);
  EXPECT_EQ(padded(783, {}), 783);
}

}  // namespace lockstep
