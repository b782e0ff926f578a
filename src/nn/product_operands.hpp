#pragma once

#include <vector>

#include "core/gpu_paths.hpp"
#include "nn/parameters.hpp"

namespace lockstep {

// Every GPU job chooses device.matmul. A GPU gains from fewer launches, and a CPU from simpler loops.
inline bool is_for_gpu(const GpuPaths& paths) { return paths.cublaslt.has_value(); }

// What the products of dense layers and convolutions read. Parameters and outputs stay in fp32 and in PyTorch's shapes,
// so that checkpoints and optimisers need know of nothing else, and a product that needs another form reads a copy:
// filters channels-last, rows padded with zeros to a multiple of 16 bytes, or bf16.
class ProductOperands {
 public:
  ProductOperands(const MemoryScope& memory, const Graph& graph, const ParameterLayout& layout, Index max_rows,
                  const GpuPaths& paths);

  bool is_rounded(Index layer) const { return !layers_[layer].weight.rounded.empty(); }
  // Of a dense layer's input and weight, with the padding.
  Index padded_width(Index layer) const { return layers_[layer].weight.target_stride; }

  void copy_weights(Device& device, DeviceSpan<const float> parameters) const;
  // For the layers that read it.
  bool copies_output(Index layer) const {
    return layers_[layer].padded_output.width + layers_[layer].rounded_output.width > 0;
  }
  void copy_output(Device& device, Index layer, DeviceSpan<const float> output) const;

  // Each takes the original, and returns it if the layer needs no copy.
  Operand weight(Index layer, DeviceSpan<const float> original) const;
  Operand input(Index layer, DeviceSpan<const float> original) const;

  DeviceSpan<float> filters(Index layer) const { return layers_[layer].weight.target; }
  // Of a rounded convolution. On a GPU its output is a place that the next one uses too, and that has room for any of
  // its passes.
  Convolution::Rounded rounded_arrays(Index layer) const;

 private:
  // The copies lack their sources.
  struct Layer {
    Index input = 0;
    Index weight_offset = 0;
    TensorCopy weight;
    TensorCopy padded_output;
    TensorCopy rounded_output;
  };

  void declare_dense(const MemoryScope& memory, const Graph& graph, Index layer, Index max_rows, bool rounded);
  void declare_convolution(const MemoryScope& memory, const Graph& graph, Index layer, bool rounded);
  void declare_rounded_output(const MemoryScope& memory, const Graph& graph, Index layer, Index max_rows);

  bool on_gpu_;
  bool has_weight_copies_ = false;
  std::vector<Layer> layers_;
  DeviceSpan<Bf16> convolved_;
};

}  // namespace lockstep
