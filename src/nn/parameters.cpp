#include "nn/parameters.hpp"

#include <algorithm>

#include "core/random.hpp"
#include "nn/orthogonal.hpp"

namespace lockstep {
namespace {

constexpr Index kTensorAlignment = 16;  // floats: a cache line, and enough for tensor cores; the gaps stay zero

}  // namespace

ParameterLayout::ParameterLayout(const Graph& graph, const std::vector<FreeParameter>& free_parameters) {
  for (Index number = 0; number < graph.size(); ++number) {
    const LayerSpec& layer = graph[number];
    first_tensors_.push_back(tensors_.size());
    if (!layer.has_parameters()) continue;
    Shape shape = {layer.width, graph.input_of(number).width};
    if (layer.kind == LayerKind::kLstm) {
      add({.name = layer.name + ".weight_ih_l0",
           .shape = {4 * layer.width, shape.back()},
           .orthogonal_gain = layer.gain});
      add({.name = layer.name + ".weight_hh_l0",
           .shape = {4 * layer.width, layer.width},
           .orthogonal_gain = layer.gain});
      for (const char* bias : {".bias_ih_l0", ".bias_hh_l0"})
        add({.name = layer.name + bias, .shape = {4 * layer.width}});
      continue;
    }
    if (layer.kind == LayerKind::kConvolution) shape.insert(shape.end(), {layer.kernel, layer.kernel});
    if (layer.kind == LayerKind::kNorm) {
      add({.name = layer.name + ".weight", .shape = {layer.width}, .initial = 1});
    } else {
      add({.name = layer.name + ".weight", .shape = shape, .orthogonal_gain = layer.gain});
    }
    add({.name = layer.name + ".bias", .shape = {layer.width}});
  }
  for (const FreeParameter& parameter : free_parameters) {
    add({.name = parameter.name, .shape = {parameter.size}, .initial = parameter.initial});
  }
}

void ParameterLayout::add(Tensor tensor) {
  tensor.offset = size_;
  size_ += round_up(tensor.size(), kTensorAlignment);
  tensors_.push_back(std::move(tensor));
}

Index ParameterLayout::largest_tensor() const { return std::ranges::max(tensors_, {}, &Tensor::size).size(); }

DeviceSpan<float> ParameterLayout::declare_saved(const MemoryScope& memory, const std::string& name) const {
  const DeviceSpan<float> flat = memory.device<float>(name, {size_});
  for (const Tensor& tensor : tensors_) {
    memory.within(name).save(tensor.name, StateScope::kReplicated, tensor.in(flat), tensor.shape);
  }
  return flat;
}

void fill_initial(const Tensor& tensor, std::uint64_t seed, std::span<float> values, Index network) {
  if (tensor.orthogonal_gain == 0) {
    std::ranges::fill(values, tensor.initial);
    return;
  }
  Random random(seed, Purpose::kParameters, network, tensor.offset);
  for (float& value : values) value = random.normal();
  orthonormalize(values, tensor.shape.front());
  for (float& value : values) value *= static_cast<float>(tensor.orthogonal_gain);
}

}  // namespace lockstep
