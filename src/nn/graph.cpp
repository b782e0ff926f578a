#include "nn/graph.hpp"

#include <algorithm>

#include "core/error.hpp"
#include "core/shape.hpp"
#include "core/text.hpp"

namespace lockstep {

const std::vector<std::string>& activation_names() {
  static const std::vector<std::string> names = {"none", "tanh", "relu", "elu", "leaky_relu", "gelu", "silu"};
  return names;
}

const std::string& activation_name(Activation activation) {
  return activation_names().at(static_cast<std::size_t>(activation));
}

Activation parse_activation(const std::string& name) {
  const auto found = std::ranges::find(activation_names(), name);
  if (found == activation_names().end())
    bad_input("'{}' is not an activation that this release knows", printable(name));
  return static_cast<Activation>(found - activation_names().begin());
}

namespace {

[[noreturn]] void refuse_layer(const LayerSpec& layer, const std::string& problem) {
  bad_input("layer {} {}", printable(layer.name), problem);
}

// Its backward pass replaces the gradient at its input, so nothing else may add to that.
bool reads_alone(const LayerSpec& layer) {
  return (layer.has_parameters() && !layer.is_gemm()) || layer.kind == LayerKind::kActivation;
}

ConvolutionShape shape_over(const LayerSpec& image, const LayerSpec& layer) {
  return {image.width, image.image_height, image.image_width, layer.width, layer.kernel, layer.stride, layer.padding};
}

}  // namespace

void Graph::derive_sides(LayerSpec& layer) const {
  const LayerSpec& first = layers_.at(layer.inputs.front());
  layer.image_height = layer.image_width = 1;
  if (layer.kind == LayerKind::kJoin) {
    layer.width = 0;
    for (const Index input : layer.inputs) layer.width += layers_.at(input).size();
  } else if (layer.kind == LayerKind::kStack) {
    layer.image_height = first.image_height;
    layer.image_width = first.image_width;
    layer.width = 0;
    for (const Index input : layer.inputs) {
      const LayerSpec& part = layers_.at(input);
      const bool repeated =
          (part.kind == LayerKind::kInput || part.kind == LayerKind::kSelect) && part.positions() == 1;
      if (!repeated && (part.image_height != first.image_height || part.image_width != first.image_width)) {
        refuse_layer(layer, fmt::format("cannot stack grids of {} x {} and {} x {}", first.image_height,
                                        first.image_width, part.image_height, part.image_width));
      }
      layer.width += part.width;
    }
  } else if (layer.kind == LayerKind::kConvolution) {
    if (layer.kernel > std::min(first.image_height, first.image_width) + 2 * layer.padding) {
      refuse_layer(layer, fmt::format("has a kernel of {} and an input of only {} x {}", layer.kernel,
                                      first.image_height, first.image_width));
    }
    layer.image_height = shape_over(first, layer).output_height();
    layer.image_width = shape_over(first, layer).output_width();
  } else if (layer.kind == LayerKind::kNorm || layer.kind == LayerKind::kActivation) {
    if (!first.has_parameters()) refuse_layer(layer, "reads what is not a layer's output");
    layer.width = first.width;
    layer.image_height = first.image_height;
    layer.image_width = first.image_width;
  } else if (first.positions() > 1) {
    refuse_layer(layer, "reads an image that has not been flattened");
  } else if (layer.kind == LayerKind::kSelect) {
    derive_selection(layer);
  }
}

void Graph::derive_selection(LayerSpec& layer) const {
  const LayerSpec& input = layers_.at(layer.inputs.front());
  const auto is_within = [&](Range part) { return part.first >= 0 && part.count > 0 && part.end() <= input.width; };
  if (input.kind != LayerKind::kInput || input.takes_gradient || layer.columns.empty() ||
      !std::ranges::all_of(layer.columns, is_within)) {
    refuse_layer(layer, "selects what are not columns of an observation");
  }
  layer.width = 0;
  for (const Range part : layer.columns) layer.width += part.count;
}

Index Graph::add(LayerSpec layer) {
  const bool gathers = layer.kind == LayerKind::kJoin || layer.kind == LayerKind::kStack;
  if (layer.inputs.empty() != (layer.kind == LayerKind::kInput) || (!gathers && layer.inputs.size() > 1))
    refuse_layer(layer, "has the wrong number of inputs");
  if (needs_input(layer.activation) != (layer.kind == LayerKind::kActivation))
    refuse_layer(layer, "cannot have the activation " + activation_name(layer.activation));
  if (layer.kind != LayerKind::kInput) derive_sides(layer);
  element_count({layer.image_height, layer.image_width, layer.width});  // refuses what would overflow
  for (const Index input : layer.inputs) {
    const Index other = layers_[input].kind == LayerKind::kInput ? -1 : last_reader(input);
    if (other >= 0 && (reads_alone(layer) || reads_alone(layers_[other]))) {
      refuse_layer(layer, "shares a hidden layer with a convolution, a layer norm or an LSTM");
    }
  }
  layers_.push_back(std::move(layer));
  return size() - 1;
}

Index Graph::add_dense(const std::string& name, Index input, Index width, Activation activation, double gain) {
  return add({.name = name,
              .kind = LayerKind::kDense,
              .inputs = {input},
              .width = width,
              .activation = activation,
              .gain = gain});
}

ConvolutionShape Graph::convolution(Index layer) const { return shape_over(input_of(layer), layers_[layer]); }

bool Graph::has_convolutions() const { return std::ranges::any_of(layers_, &LayerSpec::has_spatial_kernel); }

Index Graph::multiply_adds(Index layer) const {
  const LayerSpec& spec = layers_[layer];
  if (spec.kind == LayerKind::kLstm) return 4 * spec.width * (input_of(layer).width + spec.width);
  if (spec.kind != LayerKind::kDense && spec.kind != LayerKind::kConvolution) return 0;
  return spec.size() * input_of(layer).width * spec.kernel * spec.kernel;
}

Index Graph::state_width() const {
  Index width = 0;
  for (const LayerSpec& layer : layers_) width += layer.kind == LayerKind::kLstm ? 2 * layer.width : 0;
  return width;
}

Index Graph::last_reader(Index layer) const {
  for (Index reader = size() - 1; reader > layer; --reader) {
    if (std::ranges::count(layers_[reader].inputs, layer) > 0) return reader;
  }
  return -1;
}

Index Graph::first_reader(Index layer) const {
  for (Index reader = layer + 1; reader < size(); ++reader) {
    if (std::ranges::count(layers_[reader].inputs, layer) > 0) return reader;
  }
  return -1;
}

bool Graph::is_rectified(Index layer) const {
  const LayerSpec& spec = layers_[layer];
  if (spec.kind != LayerKind::kJoin) return spec.activation == Activation::kRelu;
  Index rectified = 0;
  for (const Index input : spec.inputs) rectified += is_rectified(input) ? layers_[input].size() : 0;
  return 4 * rectified >= 3 * spec.size();
}

bool Graph::is_hidden(Index layer) const {
  for (Index reader = layer + 1; reader < size(); ++reader) {
    const bool reads = std::ranges::count(layers_[reader].inputs, layer) > 0;
    if (reads && (layers_[reader].has_parameters() || is_hidden(reader))) return true;
  }
  return false;
}

}  // namespace lockstep
