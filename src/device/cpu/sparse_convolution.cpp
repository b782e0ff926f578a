#include "device/cpu/sparse_convolution.hpp"

#include <algorithm>

#include "device/cpu/sparse_rows.hpp"

namespace lockstep {
namespace {

using Pass = Convolution::Pass;
constexpr Index kMaxSparseRows = 512;

// Where the patches of channels-last images lie. A patch is `kernel` lines, each without gaps.
class Patches {
 public:
  explicit Patches(const Convolution& convolution) : shape_(convolution.shape), images_(convolution.input.data()) {}

  // Calls body(i, patch) for some output positions, which are numbered through all images.
  template <class Body>
  void for_each(Range positions, const Body& body) const {
    const Index width = shape_.output_width();
    const Index height = shape_.output_height();
    Index x = positions.first % width;
    Index y = positions.first / width % height;
    Index image = positions.first / width / height;
    for (Index i = 0; i < positions.count; ++i) {
      body(i, images_ +
                  ((image * shape_.height + y * shape_.stride) * shape_.width + x * shape_.stride) * shape_.channels);
      if (++x < width) continue;
      x = 0;
      if (++y < height) continue;
      y = 0;
      ++image;
    }
  }

  // From a patch's start to what one of a filter's weights meets.
  Index offset_of(Index weight) const {
    const Index line = shape_.kernel * shape_.channels;
    return weight / line * shape_.width * shape_.channels + weight % line;
  }

 private:
  ConvolutionShape shape_;
  float* images_;
};

void run_forward(const Convolution& convolution, Range positions) {
  const ConvolutionShape& shape = convolution.shape;
  const Patches patches(convolution);
  std::array<SparseRow, kMaxSparseRows> all;  // NOLINT(*-member-init): filled when used
  alignas(64) SparseBlockCopy copy;           // NOLINT(*-member-init): likewise
  const auto rows = std::span(all).first(positions.count);
  Destination output{convolution.output.data() + positions.first * shape.filters, shape.filters, 1};
  if (convolution.activation == Activation::kRelu && !convolution.bias.empty()) {
    output.bias = {convolution.bias.data(), 0, 1};
    output.rectify = true;
  }
  const Strided filters{convolution.filters.data(), 1, shape.filter_size()};
  for (Index weight = 0; weight < shape.filter_size(); weight += kSparseBlock) {
    const Index offset = patches.offset_of(weight);
    patches.for_each(positions, [&](Index i, const float* patch) { rows[i].values = patch + offset; });
    mark_nonzero(rows, kSparseBlock);
    for (Index filter = 0; filter < shape.filters; filter += kSparseBlock) {
      for (Index i = 0; i < positions.count; ++i) rows[i].sums = output.address(i, filter);
      multiply_sparse_rows(rows, 1, copy_sparse_block(filters.from(weight, filter), kSparseBlock, copy),
                           output.from(0, filter).of_part({weight, kSparseBlock}, shape.filter_size()));
    }
  }
}

// Each position adds to its patch.
void add_input_gradient(const Convolution& convolution, Range positions) {
  const ConvolutionShape& shape = convolution.shape;
  const Patches patches(convolution);
  std::array<SparseRow, kMaxSparseRows> all;  // NOLINT(*-member-init): filled when used
  alignas(64) SparseBlockCopy copy;           // NOLINT(*-member-init): likewise
  const auto rows = std::span(all).first(positions.count);
  const Strided gradient{convolution.output.data() + positions.first * shape.filters, shape.filters, 1};
  const Strided filters{convolution.filters.data(), shape.filter_size(), 1};
  for (Index filter = 0; filter < shape.filters; filter += kSparseBlock) {
    const Index steps = std::min(kSparseBlock, shape.filters - filter);
    for (Index i = 0; i < positions.count; ++i) rows[i].values = gradient.address(i, filter);
    mark_nonzero(rows, steps);
    for (Index weight = 0; weight < shape.filter_size(); weight += kSparseBlock) {
      const Index offset = patches.offset_of(weight);
      patches.for_each(positions, [&](Index i, float* patch) { rows[i].sums = patch + offset; });
      multiply_sparse_rows(rows, 1, copy_sparse_block(filters.from(filter, weight), steps, copy), {.accumulate = true});
    }
  }
}

// For some blocks of each filter's weights. The rows are filters, and the steps are positions.
void run_filter_gradient(const Convolution& convolution, Range blocks) {
  const ConvolutionShape& shape = convolution.shape;
  const Patches patches(convolution);
  const Index positions = convolution.rows * shape.output_positions();
  std::array<SparseRow, kMaxSparseRows> all;  // NOLINT(*-member-init): filled when used
  const auto rows = std::span(all).first(shape.filters);
  PatchRuns starts;
  PatchRuns panel;
  for (Index first = 0; first < positions; first += kSparseBlock) {
    const Index steps = std::min(kSparseBlock, positions - first);
    for (Index i = 0; i < shape.filters; ++i) rows[i].values = convolution.output.data() + first * shape.filters + i;
    mark_nonzero_columns(rows, steps, shape.filters);
    patches.for_each({first, steps}, [&](Index i, const float* patch) { starts.steps[i] = patch; });
    for (Index weight = blocks.first * kSparseBlock; weight < blocks.end() * kSparseBlock; weight += kSparseBlock) {
      const Index offset = patches.offset_of(weight);
      for (Index i = 0; i < steps; ++i) panel.steps[i] = starts.steps[i] + offset;
      panel.second_run = patches.offset_of(weight + PatchRuns::kRun) - offset;
      for (Index i = 0; i < shape.filters; ++i)
        rows[i].sums = convolution.filters.data() + i * shape.filter_size() + weight;
      multiply_sparse_rows(rows, shape.filters, panel, {.accumulate = first > 0});
    }
  }
}

// A few images at a time, which stay in the second-level cache.
void run_by_images(const Convolution& convolution, Cores& cores) {
  constexpr Index kCachedFloats = 80'000;
  const ConvolutionShape& shape = convolution.shape;
  const Index input = shape.height * shape.width * shape.channels;
  const Index each = std::max<Index>(kCachedFloats / (input + shape.output_positions() * shape.filters), 1);
  const Index multiplies = each * shape.output_positions() * shape.filters * shape.filter_size();
  cores.for_parts(divide_up(convolution.rows, each), divide_up(Cores::kMinMultiplies, multiplies), [&](Range part) {
    for (Index first = part.first * each; first < std::min(part.end() * each, convolution.rows); first += each) {
      const Index images = std::min(each, convolution.rows - first);
      if (convolution.pass == Pass::kInputGradient)
        std::fill_n(convolution.input.data() + first * input, images * input, 0.F);
      const Index positions = images * shape.output_positions();
      const Index runs = divide_up(positions, kMaxSparseRows);
      for (Index run = 0; run < runs; ++run) {
        Range own = share_of(positions, run, runs);
        own.first += first * shape.output_positions();
        convolution.pass == Pass::kForward ? run_forward(convolution, own) : add_input_gradient(convolution, own);
      }
    }
  });
}

}  // namespace

bool suits_sparse(const Convolution& convolution) {
  const ConvolutionShape& shape = convolution.shape;
  if (shape.padding > 0 || convolution.rows == 0 || convolution.is_rounded()) return false;
  const Index line = shape.kernel * shape.channels;
  if (convolution.pass == Pass::kForward)
    return convolution.input_is_sparse && line % kSparseBlock == 0 && shape.filters % kSparseBlock == 0;
  if (!convolution.gradient_is_sparse) return false;
  if (convolution.pass == Pass::kInputGradient) return line % kSparseBlock == 0 && shape.filters % kSparseBlock == 0;
  return line % PatchRuns::kRun == 0 && shape.filter_size() % kSparseBlock == 0 && shape.filters <= kMaxSparseRows;
}

Fused convolve_sparse(const Convolution& convolution, Cores& cores) {
  const ConvolutionShape& shape = convolution.shape;
  if (convolution.pass != Pass::kFilterGradient) {
    run_by_images(convolution, cores);
    return convolution.activation == Activation::kRelu && !convolution.bias.empty() ? Fused::kEpilogue
                                                                                    : Fused::kNothing;
  }
  const Index multiplies = convolution.rows * shape.output_positions() * shape.filters * kSparseBlock;
  cores.for_parts(shape.filter_size() / kSparseBlock, divide_up(Cores::kMinMultiplies, multiplies),
                  [&](Range blocks) { run_filter_gradient(convolution, blocks); });
  return Fused::kNothing;
}

}  // namespace lockstep
