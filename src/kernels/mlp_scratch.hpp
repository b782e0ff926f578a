#pragma once

#include <array>
#include <span>
#include <utility>

#include "kernels/mlp_tile.hpp"

namespace lockstep {

// How a CPU's fused pass over a small MLP divides its scratch memory, in floats. Each layer has a tile of outputs,
// which its gradient later replaces.
struct MlpScratch {
  static constexpr Index kRowStep = 6;  // rows that are multiplied at once; a tile is padded to a multiple
  static constexpr Index kTileRows = 16 * kRowStep;
  static constexpr Index kWidthStep = 32;  // of hidden layers: two of the widest vectors
  static constexpr Index kMaxWidth = 128;
  static constexpr Index kMaxLayers = 16;
  static constexpr Index kLine = 16;

  struct Layer {
    Index outputs = 0;
    Index stride = 0;
    Index transposed = 0;           // a hidden layer's weights, as [inputs, width]
    Index transposed_gradient = 0;  // likewise, of one that reads the observation
  };

  explicit MlpScratch(std::span<const MlpLayer> all) {
    const auto take = [&](Index floats) { return std::exchange(size, size + round_up(floats, kLine)); };
    take(kTileRows * all.front().inputs);
    for (std::size_t number = 0; number < all.size(); ++number) {
      const MlpLayer& layer = all[number];
      const Index weights = layer.is_output ? 0 : Index{layer.width} * layer.inputs;
      // With a line between them, a column's rows do not fall into the same few sets of the cache.
      const Index stride = layer.is_output ? layer.width : layer.width + kLine;
      layers.at(number) = {take(kTileRows * stride), stride, take(weights), take(layer.depth == 1 ? weights : 0)};
    }
  }

  Index size = 0;  // the inputs come first
  std::array<Layer, kMaxLayers> layers;
};

}  // namespace lockstep
