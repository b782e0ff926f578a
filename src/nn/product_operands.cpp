#include "nn/product_operands.hpp"

#include <algorithm>

#include "kernels/vectorized.hpp"
#include "nn/batched_copies.hpp"

namespace lockstep {
namespace {

// Output layers keep full precision. A GPU's convolution is rounded by cuDNN or not at all. On a CPU the copies cost a
// narrow layer more than it gains.
bool reads_bf16(const Graph& graph, Index layer, const GpuPaths& paths) {
  if (paths.bf16 != true || !graph.is_hidden(layer)) return false;
  if (!is_for_gpu(paths)) {
    constexpr Index kMinWidth = 256;
    return graph[layer].has_spatial_kernel() || std::min(graph.input_of(layer).width, graph[layer].width) >= kMinWidth;
  }
  return graph[layer].is_gemm() || (graph[layer].has_spatial_kernel() && paths.cudnn_convolutions == true);
}

// Tensor Cores load 16 bytes at a time. In a small product, or one without them, that does not pay for the copies.
bool gains_from_padding(const Graph& graph, Index layer, const GpuPaths& paths) {
  constexpr Index kMinWidth = 256;
  const Index inputs = graph.input_of(layer).width;
  return is_for_gpu(paths) && paths.tf32 != false && graph[layer].kind == LayerKind::kDense &&
         inputs % kVectorSize<float> != 0 && std::min(inputs, graph[layer].width) >= kMinWidth;
}

}  // namespace

ProductOperands::ProductOperands(const MemoryScope& memory, const Graph& graph, const ParameterLayout& layout,
                                 Index max_rows, const GpuPaths& paths)
    : on_gpu_(is_for_gpu(paths)), layers_(graph.size()) {
  Index convolved = 0;
  for (Index layer = 0; layer < graph.size(); ++layer) {
    const LayerSpec& spec = graph[layer];
    if (!spec.is_gemm() && !spec.has_spatial_kernel()) continue;
    const LayerSpec& input = graph.input_of(layer);
    Layer& own = layers_[layer];
    own.input = spec.inputs.front();
    own.weight_offset = layout.weight(layer).offset;
    own.weight = {.width = input.width * spec.kernel * spec.kernel};
    const bool rounded = reads_bf16(graph, layer, paths);
    if (rounded) declare_rounded_output(memory, graph, own.input, max_rows);
    if (spec.has_spatial_kernel()) {
      declare_convolution(memory, graph, layer, rounded);
    } else if (rounded || gains_from_padding(graph, layer, paths)) {
      declare_dense(memory, graph, layer, max_rows, rounded);
    }
    has_weight_copies_ = has_weight_copies_ || own.weight.rows > 0;
    if (!on_gpu_ || !rounded || !spec.has_spatial_kernel()) continue;
    const bool has_input_gradient = input.kind != LayerKind::kInput || input.takes_gradient;
    convolved = std::max({convolved, max_rows * spec.size(), has_input_gradient ? max_rows * input.size() : 0,
                          layout.weight(layer).size()});
  }
  if (convolved > 0) convolved_ = memory.device<Bf16>("convolved in bf16", {convolved});
}

// cuDNN takes no padding between the positions of an image, and a CPU needs none.
void ProductOperands::declare_rounded_output(const MemoryScope& memory, const Graph& graph, Index layer,
                                             Index max_rows) {
  const LayerSpec& spec = graph[layer];
  if (!layers_[layer].rounded_output.rounded.empty()) return;
  const bool is_convolved = std::ranges::any_of(graph.layers(), [&](const LayerSpec& other) {
    return other.kind == LayerKind::kConvolution && other.inputs.front() == layer;
  });
  const Index stride = is_convolved || !on_gpu_ ? spec.size() : round_up(spec.size(), kVectorSize<Bf16>);
  layers_[layer].rounded_output = {.rounded = memory.device<Bf16>(spec.name + " in bf16", {max_rows, stride}),
                                   .width = spec.size(),
                                   .target_stride = stride};
}

void ProductOperands::declare_dense(const MemoryScope& memory, const Graph& graph, Index layer, Index max_rows,
                                    bool rounded) {
  const LayerSpec& spec = graph[layer];
  const LayerSpec& input = graph.input_of(layer);
  TensorCopy& weight = layers_[layer].weight;
  Layer& read = layers_[spec.inputs.front()];
  weight.rows = spec.width;
  if (rounded) {
    weight.target_stride = read.rounded_output.target_stride / input.positions();
    weight.rounded = memory.device<Bf16>(spec.name + " weights in bf16", {spec.width, weight.target_stride});
    return;
  }
  weight.target_stride = round_up(input.width, kVectorSize<float>);
  weight.target = memory.device<float>(spec.name + " padded weights", {spec.width, weight.target_stride});
  if (!read.padded_output.target.empty()) return;
  read.padded_output = {.target = memory.device<float>(input.name + " padded", {max_rows, weight.target_stride}),
                        .width = input.width,
                        .target_stride = weight.target_stride};
}

// The floats are there for a pass that cuDNN declines, too.
void ProductOperands::declare_convolution(const MemoryScope& memory, const Graph& graph, Index layer, bool rounded) {
  const LayerSpec& spec = graph[layer];
  TensorCopy& weight = layers_[layer].weight;
  weight.rows = spec.width;
  weight.outer = graph.input_of(layer).width;
  weight.target = memory.device<float>(spec.name + " filters", {weight.rows * weight.width});
  if (rounded) weight.rounded = memory.device<Bf16>(spec.name + " filters in bf16", {weight.rows * weight.width});
}

void ProductOperands::copy_weights(Device& device, DeviceSpan<const float> parameters) const {
  if (!has_weight_copies_) return;
  BatchedCopies copies(device);
  for (const Layer& layer : layers_) {
    TensorCopy copy = layer.weight;
    if (copy.rows == 0) continue;
    copy.source = parameters.subspan(layer.weight_offset, copy.rows * copy.width);
    if (on_gpu_) {
      copies.add(copy);
      continue;
    }
    if (!copy.target.empty()) {
      device.launch(TransposeRows{copy.target, copy.width, copy.source, copy.width, copy.rows, copy.outer,
                                  copy.width / copy.outer});
      copy = {.rounded = copy.rounded, .source = copy.target, .rows = copy.rows, .width = copy.width};
    }
    if (!copy.rounded.empty()) device.launch(CopyTensors{{copy}, 1});
  }
  copies.flush();
}

void ProductOperands::copy_output(Device& device, Index layer, DeviceSpan<const float> output) const {
  BatchedCopies copies(device);
  for (const TensorCopy* declared : {&layers_[layer].padded_output, &layers_[layer].rounded_output}) {
    if (declared->width == 0) continue;
    TensorCopy copy = *declared;
    copy.source = output;
    copy.rows = output.size() / copy.width;
    copies.add(copy);
  }
  copies.flush();
}

Operand ProductOperands::weight(Index layer, DeviceSpan<const float> original) const {
  const TensorCopy& copy = layers_[layer].weight;
  if (copy.rows == 0) return original;
  return is_rounded(layer) ? Operand(copy.rounded, copy.target_stride) : Operand(copy.target, copy.target_stride);
}

Operand ProductOperands::input(Index layer, DeviceSpan<const float> original) const {
  if (layers_[layer].weight.rows == 0) return original;
  const Layer& read = layers_[layers_[layer].input];
  return is_rounded(layer) ? Operand(read.rounded_output.rounded, padded_width(layer))
                           : Operand(read.padded_output.target, padded_width(layer));
}

Convolution::Rounded ProductOperands::rounded_arrays(Index layer) const {
  return {layers_[layers_[layer].input].rounded_output.rounded, layers_[layer].weight.rounded, convolved_};
}

}  // namespace lockstep
