#include "runtime/path_trials.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <set>

#include "core/random.hpp"
#include "device/rank_memory.hpp"
#include "runtime/self_check.hpp"

namespace lockstep {
namespace {

constexpr GpuMethods kPlainMethods{false, false, false};

// Fills and reads device arrays of any size through little host memory.
class Sampler {
 public:
  explicit Sampler(Gpu& gpu) : gpu_(gpu), block_(kBlockFloats) {}

  Gpu& gpu() const { return gpu_; }

  // An array of one size always gets the same numbers.
  void fill(DeviceSpan<float> array, float scale = 1) {
    Random random(0, Purpose::kSelfCheck, array.size(), 0);
    for (float& value : std::span(block_).first(std::min(array.size(), kBlockFloats))) value = scale * random.normal();
    for (Index first = 0; first < array.size(); first += kBlockFloats) {
      const DeviceSpan<float> part = array.subspan(first, kBlockFloats);
      gpu_.upload(part, std::span(block_).first(part.size()));
    }
    gpu_.synchronize();
  }

  // Sums of every kSums-th element. Two arrays' sums differ by about the same share as the arrays do.
  std::vector<float> summarize(DeviceSpan<const float> array) {
    std::vector<double> sums(kSums);
    for (Index first = 0; first < array.size(); first += kBlockFloats) {
      const DeviceSpan<const float> part = array.subspan(first, kBlockFloats);
      gpu_.download(std::span(block_).first(part.size()), part);
      gpu_.synchronize();
      for (Index i = 0; i < part.size(); ++i) sums[(first + i) % kSums] += block_[i];
    }
    return {sums.begin(), sums.end()};
  }

 private:
  // Primes, so that neither lines up with the sides of an array.
  static constexpr Index kBlockFloats = 65'521;
  static constexpr Index kSums = 4093;

  Gpu& gpu_;
  std::vector<float> block_;
};

struct Result {
  std::string name;
  std::vector<float> sums;
};
using Results = std::vector<Result>;

class DenseTrial {
 public:
  DenseTrial(const MemoryScope& memory, Index rows, Index inputs, Index width)
      : rows_(rows),
        inputs_(inputs),
        width_(width),
        input_(memory.device<float>("input", {rows, inputs})),
        weight_(memory.device<float>("weight", {width, inputs})),
        output_(memory.device<float>("output", {rows, width})) {}

  Results run(Sampler& sampler) const {
    Results results;
    const auto multiply = [&](const Gemm& product) {
      for (const DeviceSpan<float> array : {input_, weight_, output_}) sampler.fill(array);
      sampler.gpu().multiply(product);
      results.push_back(
          {fmt::format("a product of {} x {} by {} x {}", product.rows, product.depth, product.depth, product.columns),
           sampler.summarize(product.output)});
    };
    multiply({output_, input_, weight_, rows_, width_, inputs_, false, true});
    multiply({input_, output_, weight_, rows_, inputs_, width_});
    multiply({weight_, output_, input_, width_, inputs_, rows_, true});
    return results;
  }

 private:
  Index rows_;
  Index inputs_;
  Index width_;
  DeviceSpan<float> input_;
  DeviceSpan<float> weight_;
  DeviceSpan<float> output_;
};

// The sizes that a batch is convolved in: its own or, if it is ragged, every power of two that it can hold.
std::vector<Index> convolved_rows(const NetworkShapes& shapes) {
  const Batch largest{.rows = shapes.limits.rows, .ragged = shapes.ragged};
  std::vector<Index> sizes = {largest.convolved_from(0).count};
  while (shapes.ragged && sizes.back() > 1) sizes.push_back(sizes.back() / 2);
  return sizes;
}

class ConvolutionTrial {
 public:
  ConvolutionTrial(const MemoryScope& memory, const NetworkShapes& shapes, const ConvolutionShape& shape,
                   bool reads_input)
      : shapes_(shapes),
        reads_input_(reads_input),
        job_{.shape = shape,
             .input = memory.device<float>("input", {shapes.limits.rows, shape.height, shape.width, shape.channels}),
             .filters = memory.device<float>("filters", {shape.filters, shape.filter_size()}),
             .output = memory.device<float>("output", {shapes.limits.rows, shape.output_positions(), shape.filters}),
             .workspace = memory.device<std::byte>("workspace", {shapes.limits.convolution_workspace})} {}

  Results run(Sampler& sampler) const {
    Results results;
    const auto convolve = [&](Convolution::Pass pass, Index rows, DeviceSpan<float> Convolution::*replaced) {
      Convolution job = job_;
      job.pass = pass;
      job.rows = rows;
      job.input = first_rows(job_.input, rows);
      job.output = first_rows(job_.output, rows);
      for (const DeviceSpan<float> array : {job.input, job.filters, job.output}) sampler.fill(array);
      sampler.gpu().convolve(job);
      results.push_back({job.describe(), sampler.summarize(job.*replaced)});
    };
    const std::vector<Index> sizes = convolved_rows(shapes_);
    if (std::ranges::count(sizes, shapes_.acting_rows) == 0)
      convolve(Convolution::Pass::kForward, shapes_.acting_rows, &Convolution::output);
    for (const Index rows : sizes) {
      convolve(Convolution::Pass::kForward, rows, &Convolution::output);
      if (shapes_.learns) convolve(Convolution::Pass::kFilterGradient, rows, &Convolution::filters);
      if (shapes_.learns && !reads_input_) convolve(Convolution::Pass::kInputGradient, rows, &Convolution::input);
    }
    return results;
  }

 private:
  DeviceSpan<float> first_rows(DeviceSpan<float> array, Index rows) const {
    return array.subspan(0, array.size() / shapes_.limits.rows * rows);
  }

  const NetworkShapes& shapes_;
  bool reads_input_;
  Convolution job_;
};

// One of the greatest length, and the others sharing the remaining rows.
std::vector<std::int32_t> sequence_lengths(Index count, Index longest, Index rows) {
  std::vector<std::int32_t> lengths(count, static_cast<std::int32_t>(longest));
  for (Index i = 1; i < count; ++i) {
    lengths[i] =
        static_cast<std::int32_t>(std::clamp<Index>(share_of(rows - longest, i - 1, count - 1).count, 1, longest));
  }
  return lengths;
}

Sequences sequences_of(const std::vector<std::int32_t>& lengths) {
  return {lengths, std::reduce(lengths.begin(), lengths.end(), Index{0})};
}

class LstmTrial {
 public:
  LstmTrial(const MemoryScope& memory, const NetworkShapes& shapes, Index inputs, Index width)
      : shapes_(shapes), layout_(lstm_alone(inputs, width), {}) {
    const Index rows = shapes.limits.rows;
    const Index weights = layout_.size();
    input_ = memory.device<float>("input", {rows, inputs});
    states_ = memory.device<float>("states", {2, rows, width});
    weights_ = memory.device<float>("weights", {weights});
    gradients_ = memory.device<float>("gradients", {shapes.learns ? weights : 0});
    output_gradient_ = memory.device<float>("output gradient", {shapes.learns ? rows : 0, width});
    job_ = {.inputs = inputs,
            .width = width,
            .weights = layout_.lstm<const float>(kLayer, weights_),
            .input = input_,
            .first_hidden = states_.subspan(0, rows * width),
            .first_cell = states_.from(rows * width),
            .output = memory.device<float>("output", {rows, width}),
            .last_cell = memory.device<float>("last cell", {rows, width}),
            .kept = memory.device<float>("kept", {shapes.limits.kept_floats(width)}),
            .workspace = memory.device<std::byte>("workspace", {shapes.limits.workspace()}),
            .output_gradient = output_gradient_,
            .input_gradient = memory.device<float>("input gradient", {shapes.learns ? rows : 0, inputs})};
  }

  Results run(Sampler& sampler) const {
    for (const DeviceSpan<float> array : {input_, states_, output_gradient_}) sampler.fill(array);
    sampler.fill(weights_, 1 / std::sqrt(static_cast<float>(job_.inputs + job_.width)));
    Results results;
    LstmCall job = job_;
    const auto note = [&](DeviceSpan<const float> array, Index floats) {
      results.push_back({job.describe(), sampler.summarize(array.subspan(0, floats))});
    };

    const std::vector<std::int32_t> single_steps(shapes_.acting_rows, 1);
    job.sequences = sequences_of(single_steps);
    for (const DeviceSpan<float> array : {job.output, job.last_cell}) sampler.gpu().launch(Fill{array, 0});
    sampler.gpu().run_lstm(job);
    note(job.output, job.sequences.rows * job.width);
    note(job.last_cell, job.sequences.rows * job.width);
    if (!shapes_.learns) return results;

    // Up to twice as many as would fill the rows, so that their lengths are unequal.
    const Index rows = shapes_.limits.rows;
    const Index longest = shapes_.max_sequence_length;
    const Index count = std::min({shapes_.max_sequences, 2 * (rows / longest), rows - longest + 1});
    const std::vector<std::int32_t> lengths = sequence_lengths(count, longest, rows);
    job.sequences = sequences_of(lengths);
    job.pass = LstmCall::Pass::kForward;
    sampler.gpu().run_lstm(job);
    note(job.output, job.sequences.rows * job.width);
    job.pass = LstmCall::Pass::kBackward;
    job.weight_gradients = layout_.lstm(kLayer, gradients_);
    for (const DeviceSpan<float> array : {gradients_, job.input_gradient}) sampler.gpu().launch(Fill{array, 0});
    sampler.gpu().run_lstm(job);
    note(gradients_, gradients_.size());
    note(job.input_gradient, job.sequences.rows * job.inputs);
    return results;
  }

 private:
  static constexpr Index kLayer = 1;

  static Graph lstm_alone(Index inputs, Index width) {
    Graph graph;
    graph.add({"lstm", LayerKind::kLstm, {graph.add({.name = "input", .width = inputs})}, width});
    return graph;
  }

  const NetworkShapes& shapes_;
  ParameterLayout layout_;  // with a network's padding, which decides whether cuDNN can take the weights in place
  DeviceSpan<float> input_;
  DeviceSpan<float> states_;
  DeviceSpan<float> weights_;
  DeviceSpan<float> gradients_;
  DeviceSpan<float> output_gradient_;
  LstmCall job_;
};

template <class Trial, class... Sizes>
std::string compare_with_plain(Gpu& gpu, const GpuMethods& fast, const Sizes&... sizes) {
  // Out here, since a GPU takes a release during an exception for the end of the job.
  std::optional<Trial> trial;
  const auto memory = RankMemory::make(gpu, [&](const MemoryScope& scope) { trial.emplace(scope, sizes...); });
  Sampler sampler(gpu);
  gpu.set_methods(kPlainMethods);
  const Results wanted = trial.value().run(sampler);
  Results found;
  try {
    gpu.set_methods(fast);
    found = trial.value().run(sampler);
  } catch (const Error& error) {
    gpu.take_fallback();
    return error.what();
  }
  if (std::string declined = gpu.take_fallback(); !declined.empty()) return declined;
  const double tolerance = fast.tf32 ? 1e-2 : 1e-3;
  for (std::size_t i = 0; i < wanted.size(); ++i) {
    const double error = relative_error(found[i].sums, wanted[i].sums);
    if (error <= tolerance) continue;
    return fmt::format("{} differs from the plain path's by {:.1e}, where {:.0e} is allowed", wanted[i].name, error,
                       tolerance);
  }
  return "";
}

// The inputs and the width of each kind of LSTM layer.
std::set<std::pair<Index, Index>> lstm_sides(const NetworkShapes& shapes) {
  std::set<std::pair<Index, Index>> sides;
  for (const Graph& graph : shapes.graphs) {
    for (Index layer = 0; layer < graph.size(); ++layer) {
      if (graph[layer].kind == LayerKind::kLstm) sides.emplace(graph.input_of(layer).width, graph[layer].width);
    }
  }
  return sides;
}

}  // namespace

std::string try_tf32(Gpu& gpu, const NetworkShapes& shapes) {
  std::set<std::array<Index, 3>> products;
  for (const Graph& graph : shapes.graphs) {
    for (Index layer = 0; layer < graph.size(); ++layer) {
      if (!graph[layer].is_gemm()) continue;
      products.insert({shapes.limits.rows * graph[layer].positions(), graph.input_of(layer).width, graph[layer].width});
    }
  }
  for (const auto& [rows, inputs, width] : products) {
    std::string problem = compare_with_plain<DenseTrial>(gpu, {false, false, true}, rows, inputs, width);
    if (!problem.empty()) return problem;
  }
  return "";
}

std::string try_cudnn_convolutions(Gpu& gpu, const NetworkShapes& shapes, bool tf32) {
  std::set<std::pair<ConvolutionShape, bool>> layers;
  for (const Graph& graph : shapes.graphs) {
    for (Index layer = 0; layer < graph.size(); ++layer) {
      if (!graph[layer].has_spatial_kernel()) continue;
      layers.emplace(graph.convolution(layer), graph.input_of(layer).kind == LayerKind::kInput);
    }
  }
  for (const auto& [shape, reads_input] : layers) {
    std::string problem = compare_with_plain<ConvolutionTrial>(gpu, {true, false, tf32}, shapes, shape, reads_input);
    if (!problem.empty()) return problem;
  }
  return "";
}

std::string try_cudnn_lstms(Gpu& gpu, const NetworkShapes& shapes, bool tf32) {
  for (const auto& [inputs, width] : lstm_sides(shapes)) {
    std::string problem = compare_with_plain<LstmTrial>(gpu, {false, true, tf32}, shapes, inputs, width);
    if (!problem.empty()) return problem;
  }
  return "";
}

std::string try_pinned_copies(Gpu& gpu, std::span<std::byte> pinned) {
  if (std::string failure = gpu.pinning_failure(); !failure.empty()) return failure;
  DeviceSpan<std::byte> on_device;
  const auto memory = RankMemory::make(
      gpu, [&](const MemoryScope& scope) { on_device = scope.device<std::byte>("copy", {std::ssize(pinned)}); });
  std::vector<std::byte> sent(pinned.size());
  Random random(0, Purpose::kSelfCheck, 0, 0);
  for (std::byte& value : sent) value = static_cast<std::byte>(random.below(256));
  std::ranges::copy(sent, pinned.begin());
  gpu.upload(on_device, pinned);
  gpu.synchronize();
  std::ranges::fill(pinned, std::byte{0});
  gpu.download(pinned, on_device);
  gpu.synchronize();
  return std::ranges::equal(pinned, sent) ? "" : "a copy to the GPU and back changed the data";
}

LstmSpaces largest_lstm_spaces(Gpu& gpu, const NetworkShapes& shapes, DeviceSpan<std::byte> anywhere, bool tf32) {
  gpu.set_methods({.tf32 = tf32});
  LstmSpaces largest;
  const auto ask = [&](LstmCall::Pass pass, Index count, Index longest) {
    const std::vector<std::int32_t> lengths = sequence_lengths(count, longest, shapes.limits.rows);
    for (const auto& [inputs, width] : lstm_sides(shapes)) {
      const LstmSpaces needed = gpu.lstm_spaces(
          {.pass = pass, .inputs = inputs, .width = width, .sequences = sequences_of(lengths), .workspace = anywhere});
      largest = {std::max(largest.workspace, needed.workspace), std::max(largest.reserve, needed.reserve)};
    }
  };
  // No document says that the sizes rise with the number of sequences, so smaller batches are asked about too.
  for (Index count = shapes.limits.rows; count > 0; count /= 2) ask(LstmCall::Pass::kInfer, count, 1);
  for (Index count = shapes.learns ? shapes.max_sequences : 0; count > 0; count /= 2)
    ask(LstmCall::Pass::kForward, count, shapes.max_sequence_length);
  return largest;
}

}  // namespace lockstep
