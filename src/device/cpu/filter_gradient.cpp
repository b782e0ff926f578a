#include "device/cpu/filter_gradient.hpp"

#include <algorithm>

#include "device/cpu/lanes.hpp"
#include "device/cpu/targets.hpp"

namespace lockstep {
namespace {

constexpr int kLanes = Avx2::kLanes;
constexpr Index kTileWeights = Index{2} * kLanes;
constexpr Index kMinPositions = 128;  // summed in registers before a tile goes back to memory

// A tile is some filters by 16 neighbouring weights. In a channels-last image those meet 16 neighbouring floats.
template <int kFilters>
void add_tile(const Convolution& convolution, Range images, Index filter, Index weight) {
  const ConvolutionShape shape = convolution.shape;
  const Index line = shape.width * shape.channels;
  const Index kernel_line = shape.kernel * shape.channels;
  const Index height = shape.output_height();
  const Index width = shape.output_width();
  const float* const pixels = convolution.input.data() + weight / kernel_line * line + weight % kernel_line;
  const float* gradient = convolution.output.data() + images.first * height * width * shape.filters + filter;
  // The smaller tiles have loads to spare, and fetch the next images.
  const Index ahead = images.end() + images.count <= convolution.rows ? images.count * shape.height * line : 0;
  Tile<kLanes, kFilters, 2> sums;
  for (Index image = images.first; image < images.end(); ++image) {
    for (Index y = 0; y < height; ++y) {
      const float* patch = pixels + (image * shape.height + y * shape.stride) * line;
      for (Index x = width; x > 0; --x) {
        sums.for_each([&](auto& sum, int r, int c) { sum += gradient[r] * Lanes<kLanes>::at(patch + c); });
        if constexpr (kFilters == 4) __builtin_prefetch(patch + ahead, 0, 2);
        gradient += shape.filters;
        patch += shape.stride * shape.channels;
      }
    }
  }
  float* const totals = convolution.filters.data() + filter * shape.filter_size() + weight;
  sums.for_each([&](auto& sum, int r, int c) {
    if (images.first > 0) sum += Lanes<kLanes>::at(totals + r * shape.filter_size() + c);
    Lanes<kLanes>::at(totals + r * shape.filter_size() + c) = sum;
  });
}

// Tiles of 6 filters, and of 4 for what those would not divide.
void add_tiles(const Convolution& convolution, Range images, Index weight) {
  Index filter = 0;
  for (; (convolution.shape.filters - filter) % 6 != 0; filter += 4)
    Avx2::run([&] { add_tile<4>(convolution, images, filter, weight); });
  for (; filter < convolution.shape.filters; filter += 6)
    Avx2::run([&] { add_tile<6>(convolution, images, filter, weight); });
}

}  // namespace

bool has_filter_gradient_tiles(const Convolution& convolution) {
  const ConvolutionShape& shape = convolution.shape;
  return convolution.pass == Convolution::Pass::kFilterGradient && widest_vector_set() == VectorSet::kAvx2 &&
         convolution.rows > 0 && !convolution.is_rounded() && shape.padding == 0 &&
         shape.kernel * shape.channels % kTileWeights == 0 && shape.filters >= 4 && shape.filters % 2 == 0;
}

void filter_gradient_by_tiles(const Convolution& convolution, Cores& cores) {
  const ConvolutionShape& shape = convolution.shape;
  const Index at_once = divide_up(kMinPositions, shape.output_positions());
  const Index multiplies = convolution.rows * shape.output_positions() * shape.filters * kTileWeights;
  cores.for_parts(shape.filter_size() / kTileWeights, divide_up(Cores::kMinMultiplies, multiplies), [&](Range part) {
    for (Index first = 0; first < convolution.rows; first += at_once) {
      for (Index column = part.first; column < part.end(); ++column)
        add_tiles(convolution, {first, std::min(at_once, convolution.rows - first)}, column * kTileWeights);
    }
  });
}

}  // namespace lockstep
