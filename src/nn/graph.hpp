#pragma once

#include <string>
#include <vector>

#include "core/convolution_shape.hpp"
#include "kernels/activation.hpp"

namespace lockstep {

const std::vector<std::string>& activation_names();
const std::string& activation_name(Activation activation);
Activation parse_activation(const std::string& name);

enum class LayerKind {
  kInput,        // filled by the network's user
  kDense,        // "<name>.weight" is [width, input width]
  kConvolution,  // "<name>.weight" is [filters, channels, kernel, kernel]
  kJoin,         // its inputs side by side, images flattened channel by channel as PyTorch does
  kStack,        // its inputs' channels on one grid; a vector is repeated at every position
  kNorm,         // torch.nn.LayerNorm; of an image, over the channels at each position
  kLstm,         // a torch.nn.LSTM of one layer
  kActivation,   // one that needs_input()
  kSelect,       // some columns of an input layer
};

// What a layer gives for each sample: `width` numbers at each position. A vector has one position.
struct LayerSpec {
  std::string name;
  LayerKind kind = LayerKind::kInput;
  std::vector<Index> inputs = {};  // earlier layers
  Index width = 0;
  Index image_height = 1;
  Index image_width = 1;
  Activation activation = Activation::kNone;
  double gain = 1;  // of the orthogonal initial weights
  Index kernel = 1;
  Index stride = 1;
  Index padding = 0;
  bool takes_gradient = false;      // of an input that Backward::to_inputs() is to reach
  std::vector<Range> columns = {};  // that it selects

  Index positions() const { return image_height * image_width; }
  Index size() const { return positions() * width; }
  bool has_parameters() const {
    return kind == LayerKind::kDense || kind == LayerKind::kConvolution || kind == LayerKind::kNorm ||
           kind == LayerKind::kLstm;
  }
  // A 1 x 1 convolution is a dense layer at each position.
  bool is_gemm() const {
    return kind == LayerKind::kDense || (kind == LayerKind::kConvolution && kernel == 1 && stride == 1 && padding == 0);
  }
  bool has_spatial_kernel() const { return kind == LayerKind::kConvolution && !is_gemm(); }
  bool operator==(const LayerSpec&) const = default;
};

// A parameter that no layer owns, such as a Gaussian policy's log deviation.
struct FreeParameter {
  std::string name;
  Index size = 0;
  float initial = 0;
};

// Layers in an order in which they can run.
class Graph {
 public:
  // Works out the sides that follow from the layer's inputs, and returns its number. Throws if it cannot be run.
  Index add(LayerSpec layer);
  Index add_dense(const std::string& name, Index input, Index width, Activation activation = Activation::kNone,
                  double gain = 1);

  Index size() const { return std::ssize(layers_); }
  const LayerSpec& operator[](Index layer) const { return layers_[layer]; }
  const std::vector<LayerSpec>& layers() const { return layers_; }
  const LayerSpec& input_of(Index layer) const { return layers_[layers_[layer].inputs.front()]; }
  ConvolutionShape convolution(Index layer) const;
  bool has_convolutions() const;
  // Of a layer's forward pass over one sample.
  Index multiply_adds(Index layer) const;
  // The floats that one sequence carries from step to step: hidden then cell values, LSTM after LSTM.
  Index state_width() const;
  // -1 for an output of the network.
  Index last_reader(Index layer) const;
  Index first_reader(Index layer) const;
  // Whether its output reaches a layer that has parameters.
  bool is_hidden(Index layer) const;
  // Whether most of its output comes from a ReLU.
  bool is_rectified(Index layer) const;

  bool operator==(const Graph&) const = default;

 private:
  void derive_sides(LayerSpec& layer) const;
  void derive_selection(LayerSpec& layer) const;

  std::vector<LayerSpec> layers_;
};

}  // namespace lockstep
