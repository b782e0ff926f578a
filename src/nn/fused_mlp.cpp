#include "nn/fused_mlp.hpp"

#include <algorithm>

#include "kernels/mlp_scratch.hpp"

namespace lockstep {
namespace {

// Of each layer, and then the number of all.
std::vector<int> first_features(const Graph& graph) {
  std::vector<int> firsts = {0};
  for (const LayerSpec& layer : graph.layers())
    firsts.push_back(firsts.back() + static_cast<int>(round_up(layer.width, 4)));
  return firsts;
}

bool tile_fits(const Graph& graph, int rows) {
  return Index{first_features(graph).back()} * Mlp::line_length(rows) <= Mlp::kSharedVectors;
}

}  // namespace

bool FusedMlp::suits(const PolicyDescription& description) {
  const Graph& graph = description.graph;
  const auto is_small_dense = [](const LayerSpec& layer) {
    return layer.kind == LayerKind::kDense && layer.width <= kMaxWidth;
  };
  return description.vector_input() == 0 &&
         std::all_of(graph.layers().begin() + 1, graph.layers().end(), is_small_dense) &&
         tile_fits(graph, Mlp::kMinTileRows);
}

bool FusedMlp::suits_cpu(const PolicyDescription& description) {
  const Graph& graph = description.graph;
  if (!suits(description) || graph.size() > MlpScratch::kMaxLayers) return false;
  for (Index layer = 1; layer < graph.size(); ++layer) {
    const LayerSpec& spec = graph[layer];
    const bool is_output = layer == description.action_layer || layer == description.value_layer;
    const bool follows_hidden = spec.inputs.front() > 0;
    const bool has_tiles = spec.width % MlpScratch::kWidthStep == 0 && spec.width <= MlpScratch::kMaxWidth &&
                           (spec.activation == Activation::kTanh || spec.activation == Activation::kRelu);
    if ((follows_hidden && spec.inputs.front() != layer - 1) || !(is_output ? follows_hidden : has_tiles)) return false;
  }
  return true;
}

Index FusedMlp::cpu_scratch_floats() const { return MlpScratch(layers_).size; }

FusedMlp::FusedMlp(const MemoryScope& memory, const PolicyDescription& description, const Network& network)
    : staged_layers_(memory, "fused MLP layers", {description.graph.size() - 1}) {
  const Graph& graph = description.graph;
  const std::vector<int> features = first_features(graph);
  for (Index layer = 1; layer < graph.size(); ++layer) {
    const Index input = graph[layer].inputs.front();
    layers_.push_back({.width = static_cast<int>(graph[layer].width),
                       .inputs = static_cast<int>(graph[input].width),
                       .weight = static_cast<int>(network.layout().weight(layer).offset),
                       .bias = static_cast<int>(network.layout().bias(layer).offset),
                       .feature = features[layer],
                       .input_feature = features[input],
                       .depth = input == 0 ? 1 : layers_[input - 1].depth + 1,
                       .activation = graph[layer].activation,
                       .is_output = graph.last_reader(layer) < 0});
  }
  const auto mark = [&](Index output, int purpose) {
    for (Index layer = output; layer > 0; layer = graph[layer].inputs.front()) layers_[layer - 1].needed_for |= purpose;
  };
  mark(description.action_layer, MlpLayer::kForActions);
  mark(description.value_layer, MlpLayer::kForValues);
  mlp_ = {.layers = staged_layers_.device,
          .parameters = network.parameters(),
          .depth = std::ranges::max(layers_, {}, &MlpLayer::depth).depth,
          .tile_rows = Mlp::kMaxTileRows,
          .action_feature = features[description.action_layer],
          .value_feature = description.value_layer < 0 ? 0 : features[description.value_layer]};
  while (!tile_fits(graph, mlp_.tile_rows)) mlp_.tile_rows /= 2;
}

void FusedMlp::sync_to_device(Device& device) const {
  std::ranges::copy(layers_, staged_layers_.host.begin());
  staged_layers_.upload(device);
}

// A small batch takes smaller tiles, and so more of the card's multiprocessors.
Mlp FusedMlp::for_rows(Index rows) const {
  constexpr Index kEnoughTiles = 128;
  Mlp mlp = mlp_;
  while (mlp.tile_rows > Mlp::kMinTileRows && rows < kEnoughTiles * mlp.tile_rows) mlp.tile_rows /= 2;
  return mlp;
}

}  // namespace lockstep
