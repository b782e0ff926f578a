#include "nn/backward.hpp"

#include <algorithm>
#include <functional>

namespace lockstep {
namespace {

// A hidden layer's gradient lives from its last reader's backward pass to its own, so a chain needs only two buffers.
std::vector<DeviceSpan<float>> declare_layer_gradients(const MemoryScope& memory, const Graph& graph, Index rows,
                                                       bool on_gpu) {
  struct Scratch {
    Index width;
    Index free_before;  // the layer that holds it
  };
  std::vector<Scratch> pool;
  std::vector<Index> scratch_of(graph.size(), -1);
  const auto assign = [&](Index layer, Index reader) {
    const bool is_observed = graph[layer].kind == LayerKind::kInput || graph[layer].kind == LayerKind::kSelect;
    if (scratch_of[layer] >= 0 || (is_observed && !graph[layer].takes_gradient)) return;
    auto scratch = std::ranges::find_if(pool, [&](const Scratch& held) { return reader < held.free_before; });
    if (scratch == pool.end()) scratch = pool.insert(pool.end(), {0, 0});
    // An output's gradient is all written before the pass starts, and keeps its buffer.
    *scratch = {std::max(scratch->width, graph[layer].size()), reader == graph.size() ? -1 : layer};
    scratch_of[layer] = scratch - pool.begin();
  };
  for (Index layer = 0; layer < graph.size(); ++layer) {
    // A GPU may write an input's gradient before that of the join that reads it.
    if (graph.last_reader(layer) < 0 || (on_gpu && graph[layer].takes_gradient)) assign(layer, graph.size());
  }
  for (Index reader = graph.size() - 1; reader >= 0; --reader) {
    for (const Index input : graph[reader].inputs) assign(input, reader);
  }

  std::vector<DeviceSpan<float>> gradients(graph.size());
  for (Index scratch = 0; scratch < std::ssize(pool); ++scratch) {
    const auto buffer =
        memory.device<float>(fmt::format("activations/gradient {}", scratch), {rows, pool[scratch].width});
    for (Index layer = 0; layer < graph.size(); ++layer) {
      if (scratch_of[layer] == scratch) gradients[layer] = buffer;
    }
  }
  return gradients;
}

template <class Predicate>
std::vector<bool> layers_from(const Graph& graph, Predicate is_source) {
  std::vector<bool> reached;
  for (const LayerSpec& layer : graph.layers()) {
    reached.push_back(std::invoke(is_source, layer) ||
                      std::ranges::any_of(layer.inputs, [&](Index input) -> bool { return reached[input]; }));
  }
  return reached;
}

bool has_one_reader(const Graph& graph, Index layer) {
  return graph.first_reader(layer) >= 0 && graph.first_reader(layer) == graph.last_reader(layer);
}

Index max_filter_floats(const Network& network) {
  Index maximum = 0;
  for (Index layer = 0; layer < network.graph().size(); ++layer) {
    if (network.graph()[layer].has_spatial_kernel()) maximum = std::max(maximum, network.layout().weight(layer).size());
  }
  return maximum;
}

Index max_rounded_width(const Network& network) {
  Index maximum = 0;
  for (Index layer = 0; layer < network.graph().size(); ++layer) {
    if (network.operands().is_rounded(layer)) maximum = std::max(maximum, network.graph()[layer].size());
  }
  return maximum;
}

Index max_bias_positions(const Graph& graph) {
  Index maximum = 1;
  for (const LayerSpec& layer : graph.layers())
    maximum = std::max(maximum, layer.has_parameters() ? layer.positions() : 1);
  return maximum;
}

}  // namespace

Backward::Backward(const MemoryScope& memory, const Network& network, DeviceSpan<float> totals)
    : network_(network),
      on_gpu_(is_for_gpu(network.limits().paths)),
      after_parameters_(layers_from(network.graph(), &LayerSpec::has_parameters)),
      after_inputs_(layers_from(network.graph(), &LayerSpec::takes_gradient)),
      totals_(totals.empty() ? memory.device<float>("gradient", {totals_size(network)}) : totals),
      written_(on_gpu_ ? network.layout().tensors().size() + 1 : 0),
      layers_(network.graph().size()) {
  if (on_gpu_) {
    declare_for_gpu(memory.within("activations"));
  } else {
    declare_for_cpu(memory.within("activations"));
  }
  if (const Index width = max_rounded_width(network); width > 0)
    rounded_gradient_ = memory.within("activations").device<Bf16>("gradient in bf16", {network_.max_rows(), width});
  const auto gradients = declare_layer_gradients(memory, network.graph(), network.max_rows(), on_gpu_);
  for (std::size_t layer = 0; layer < layers_.size(); ++layer) layers_[layer].gradient = gradients[layer];
}

void Backward::declare_for_cpu(const MemoryScope& memory) {
  const Graph& graph = network_.graph();
  ones_ = memory.device<float>("ones", {network_.max_rows(), max_bias_positions(graph)});
  const DeviceSpan<float> filter_gradient = memory.device<float>("filter gradient", {max_filter_floats(network_)});
  for (Index layer = 0; layer < graph.size(); ++layer) {
    if (graph[layer].has_spatial_kernel()) layers_[layer].weight_gradient = filter_gradient;
    if (graph[layer].has_parameters() && graph[layer].kind != LayerKind::kLstm && has_one_reader(graph, layer))
      layers_[layer].fusing_reader = graph.first_reader(layer);
  }
}

void Backward::declare_for_gpu(const MemoryScope& memory) {
  constexpr Index kSummedColumns = 64;  // add_columns() takes more in fewer chunks
  const Graph& graph = network_.graph();
  const ProductOperands& operands = network_.operands();
  const auto declare_partial_sums = [&](const std::string& name, Index rows, Index width) {
    const Index chunks = column_chunks(rows);
    return chunks > 1 ? memory.device<float>(name, {chunks, width}) : DeviceSpan<float>();
  };
  partial_sums_ = declare_partial_sums("partial sums", network_.max_rows(), kSummedColumns);
  for (Index layer = 0; layer < graph.size(); ++layer) {
    const LayerSpec& spec = graph[layer];
    LayerMemory& own = layers_[layer];
    if (spec.kind == LayerKind::kJoin) find_direct_input(layer);
    if (!spec.has_parameters() || spec.kind == LayerKind::kLstm) continue;
    own.partial_sums = declare_partial_sums(spec.name + " partial sums", network_.max_rows() * spec.positions(),
                                            spec.kind == LayerKind::kNorm ? 2 * spec.width : spec.width);
    if (spec.has_spatial_kernel() || (spec.is_gemm() && operands.padded_width(layer) != graph.input_of(layer).width))
      own.weight_gradient =
          memory.device<float>(spec.name + " weight gradient", {spec.width, operands.padded_width(layer)});
    // Any other layer needs a kernel over its gradient anyway.
    if (spec.is_gemm() && !operands.is_rounded(layer)) own.fusing_reader = graph.first_reader(layer);
  }
}

void Backward::find_direct_input(Index join) {
  const Graph& graph = network_.graph();
  const std::vector<Index>& inputs = graph[join].inputs;
  const auto is_wanted = [&](Index input) -> bool { return after_inputs_[input]; };
  if (!has_one_reader(graph, join) || !graph[graph.first_reader(join)].is_gemm() ||
      std::ranges::count_if(inputs, is_wanted) != 1) {
    return;
  }
  const auto wanted = std::ranges::find_if(inputs, is_wanted);
  if (!graph[*wanted].takes_gradient || graph[*wanted].positions() > 1 || !has_one_reader(graph, *wanted)) return;
  layers_[join].direct_input = *wanted;
  for (auto before = inputs.begin(); before != wanted; ++before) layers_[join].direct_column += graph[*before].size();
}

void Backward::zero_gradient(Device& device) const {
  device.launch(Fill{totals_, 0});
  if (!on_gpu_) device.launch(Fill{ones_, 1});
  written_.mark_all();
}

// An LSTM can only add to its gradients.
void Backward::start_gradient(Device& device) const {
  if (!on_gpu_ || network_.graph().state_width() > 0) zero_gradient(device);
  if (on_gpu_) written_.mark_none();
}

void Backward::add_columns(Device& device, DeviceSpan<float> sums, DeviceSpan<const float> matrix) const {
  if (sums.empty()) return;
  const Index rows = matrix.size() / sums.size();
  if (!on_gpu_) {
    device.multiply({.output = sums,
                     .left = ones_,
                     .right = matrix,
                     .rows = 1,
                     .columns = sums.size(),
                     .depth = rows,
                     .accumulate = true});
    return;
  }
  const bool is_own = sums.data() >= totals_.data() && sums.data() < totals_.data() + totals_.size();
  BatchedCopies copies(device);
  sum_columns(device, {matrix, rows, sums.size(), sums, !is_own || written_.mark(sums)}, partial_sums_, copies);
  copies.flush();
}

struct Backward::BackwardPass {
  Device& device;
  const Batch& batch;
  const std::vector<bool>& wanted;  // the layers at whose outputs a gradient is needed
  bool for_parameters;
  BatchedCopies& at_end;  // into the totals
};

void Backward::add(Device& device, const Batch& batch) const { run_backward(device, batch, true); }

void Backward::to_inputs(Device& device, const Batch& batch) const { run_backward(device, batch, false); }

void Backward::run_backward(Device& device, const Batch& batch, bool for_parameters) const {
  BatchedCopies at_end(device);
  const BackwardPass backward{device, batch, for_parameters ? after_parameters_ : after_inputs_, for_parameters,
                              at_end};
  for (const LayerMemory& layer : layers_) layer.is_deactivated = false;
  for (Index layer = network_.graph().size() - 1; layer >= 0; --layer) {
    const LayerSpec& spec = network_.graph()[layer];
    if (!backward.wanted[layer]) continue;
    if (spec.kind == LayerKind::kLstm) {
      through_lstm(backward, layer);
    } else if (spec.has_parameters()) {
      through_parameters(backward, layer);
    } else if (spec.kind == LayerKind::kActivation) {
      through_gate(backward, layer);
    } else if (for_parameters || layers_[layer].direct_input < 0) {
      through_gathering(backward, layer);
    }
  }
  at_end.flush();
}

void Backward::through_parameters(const BackwardPass& backward, Index layer) const {
  const LayerSpec& spec = network_.graph()[layer];
  const Batch& batch = backward.batch;
  const bool accumulate = backward.for_parameters && written_.mark(network_.layout().weight(layer).in(totals_));
  const bool lacks_bias = through_activation(backward, layer, accumulate);
  if (spec.is_gemm()) {
    if (backward.for_parameters) to_gemm_weight(backward, layer, accumulate, lacks_bias);
    if (backward.wanted[spec.inputs.front()]) to_gemm_input(backward, layer);
  } else if (spec.has_spatial_kernel()) {
    for (Range part = batch.convolved_from(0); part.count > 0; part = batch.convolved_from(part.end()))
      through_convolution(backward, layer, part, accumulate || part.first > 0);
  } else {
    through_norm(backward, layer);
  }
}

// And to the bias. Returns whether that is left to the weight's product, whose epilogue can only replace it.
bool Backward::through_activation(const BackwardPass& backward, Index layer, bool accumulate) const {
  const LayerSpec& spec = network_.graph()[layer];
  const LayerMemory& own = layers_[layer];
  const Index rows = backward.batch.rows;
  if (spec.activation == Activation::kNone) own.is_deactivated = true;
  const bool rounded = network_.operands().is_rounded(layer);
  if (on_gpu_ && (backward.for_parameters || rounded)) {
    if (spec.is_gemm() && own.is_deactivated && !rounded && !accumulate) return true;
    sum_bias_gradient(backward, layer, accumulate);
    return false;
  }
  if (on_gpu_ && spec.kind == LayerKind::kNorm) return false;  // its own kernel goes through the activation
  if (!own.is_deactivated)
    backward.device.deactivate(output_gradient(layer, rows), network_.output(layer, rows), spec.activation);
  if (backward.for_parameters)
    add_columns(backward.device, network_.layout().bias(layer).in(totals_), output_gradient(layer, rows));
  if (rounded) {
    const TensorCopy copy{
        .rounded = rounded_gradient_, .source = output_gradient(layer, rows), .rows = rows, .width = spec.size()};
    backward.device.launch(CopyTensors{{copy}, 1});
  }
  return false;
}

void Backward::sum_bias_gradient(const BackwardPass& backward, Index layer, bool accumulate) const {
  const LayerSpec& spec = network_.graph()[layer];
  const LayerMemory& own = layers_[layer];
  const Index rows = backward.batch.rows;
  BiasGradient kernel{.gradient = output_gradient(layer, rows),
                      .rows = rows * spec.positions(),
                      .width = spec.width,
                      .accumulate = accumulate,
                      .activation = spec.activation,
                      .deactivated = output_gradient(layer, rows)};
  if (backward.for_parameters) kernel.sums = network_.layout().bias(layer).in(totals_);
  if (!own.is_deactivated) kernel.activated = network_.output(layer, rows);
  if (network_.operands().is_rounded(layer)) kernel.rounded = rounded_gradient_;
  if (spec.kind == LayerKind::kNorm) {
    kernel.norm = network_.norm_rows(layer, backward.batch);
    kernel.weight_sums = network_.layout().weight(layer).in(totals_);
  }
  sum_columns(backward.device, kernel, own.partial_sums, backward.at_end);
  own.is_deactivated = true;
}

Operand Backward::gradient_operand(Index layer, Index rows) const {
  if (network_.operands().is_rounded(layer)) return {rounded_gradient_, network_.graph()[layer].width};
  return output_gradient(layer, rows);
}

void Backward::to_gemm_weight(const BackwardPass& backward, Index layer, bool accumulate, bool with_bias) const {
  const LayerSpec& spec = network_.graph()[layer];
  const ProductOperands& operands = network_.operands();
  const DeviceSpan<float> total = network_.layout().weight(layer).in(totals_);
  const DeviceSpan<float> padded = layers_[layer].weight_gradient;
  const Fused fused = backward.device.multiply_fused(
      {.output = padded.empty() ? total : padded,
       .left = gradient_operand(layer, backward.batch.rows),
       .right = operands.input(layer, network_.output_in(spec.inputs.front(), backward.batch)),
       .rows = spec.width,
       .columns = operands.padded_width(layer),
       .depth = backward.batch.rows * spec.positions(),
       .left_transposed = true,
       .accumulate = accumulate && padded.empty(),
       .left_sums = with_bias ? network_.layout().bias(layer).in(totals_) : DeviceSpan<float>(),
       .left_is_sparse = network_.graph().is_rectified(layer)});
  if (with_bias && fused == Fused::kNothing) sum_bias_gradient(backward, layer, accumulate);
  if (padded.empty()) return;
  backward.at_end.add({.target = total,
                       .source = padded,
                       .rows = spec.width,
                       .width = network_.graph().input_of(layer).width,
                       .source_stride = operands.padded_width(layer),
                       .accumulate = accumulate});
}

void Backward::to_gemm_input(const BackwardPass& backward, Index layer) const {
  const Graph& graph = network_.graph();
  const Index rows = backward.batch.rows;
  const Index input = graph[layer].inputs.front();
  const LayerMemory& read = layers_[input];
  Gemm product{.output = output_gradient(input, rows),
               .left = gradient_operand(layer, rows),
               .right = network_.operands().weight(layer, network_.layout().weight(layer).in(network_.parameters())),
               .rows = rows * graph[layer].positions(),
               .columns = graph[input].width,
               .depth = graph[layer].width,
               .accumulate = graph.last_reader(input) != layer,
               .left_is_sparse = graph.is_rectified(layer)};
  if (!backward.for_parameters && read.direct_input >= 0) {
    product.output = output_gradient(read.direct_input, rows);
    product.right = product.right.from_column(read.direct_column, graph[input].width);
    product.columns = graph[read.direct_input].width;
  }
  if (read.fusing_reader == layer && graph[input].activation != Activation::kNone) {
    product.activation = graph[input].activation;
    product.activated = network_.output(input, rows);
    product.mask = network_.relu_mask(input);
  }
  read.is_deactivated = backward.device.multiply_fused(product) != Fused::kNothing && product.has_epilogue();
}

void Backward::through_convolution(const BackwardPass& backward, Index layer, Range rows, bool accumulate) const {
  const Graph& graph = network_.graph();
  const auto gradient = [&](Index of) { return output_gradient(of, rows.end()).from(rows.first * graph[of].size()); };
  const Index input = graph[layer].inputs.front();
  Convolution pass = network_.convolution(layer, backward.batch, rows);
  const DeviceSpan<Bf16> rounded_result = pass.rounded.output;
  pass.output = gradient(layer);
  if (pass.is_rounded()) pass.rounded.output = rounded_gradient_.from(rows.first * graph[layer].size());
  if (backward.for_parameters) {
    if (rows.first > 0) backward.at_end.flush();  // the rows before have their gradient in the same place
    Convolution of_filters = pass;
    of_filters.pass = Convolution::Pass::kFilterGradient;
    of_filters.filters = layers_[layer].weight_gradient;
    of_filters.rounded.filters = rounded_result;
    backward.device.convolve(of_filters);
    const ConvolutionShape& shape = pass.shape;
    const DeviceSpan<float> total = network_.layout().weight(layer).in(totals_);
    if (on_gpu_) {
      backward.at_end.add({.target = total,
                           .source = of_filters.filters,
                           .rows = shape.filters,
                           .width = shape.filter_size(),
                           .outer = shape.kernel * shape.kernel,
                           .accumulate = accumulate});
    } else {
      backward.device.launch(TransposeRows{total, shape.filter_size(), of_filters.filters, shape.filter_size(),
                                           shape.filters, shape.kernel * shape.kernel, shape.channels, true});
    }
  }
  if (!backward.wanted[input]) return;
  pass.pass = Convolution::Pass::kInputGradient;
  pass.input = gradient(input);
  pass.rounded.input = rounded_result;
  backward.device.convolve(pass);
}

void Backward::through_norm(const BackwardPass& backward, Index layer) const {
  const LayerSpec& spec = network_.graph()[layer];
  const NormRows rows = network_.norm_rows(layer, backward.batch);
  const DeviceSpan<float> at_output = output_gradient(layer, backward.batch.rows);
  const DeviceSpan<float> at_input = output_gradient(spec.inputs.front(), backward.batch.rows);
  if (on_gpu_) {
    NormalizeRowsBackward kernel{rows, at_output, at_input, spec.activation};
    if (!layers_[layer].is_deactivated) kernel.activated = network_.output(layer, backward.batch.rows);
    backward.device.launch(kernel);
    return;
  }
  if (backward.for_parameters) {  // in the input's buffer, which is free until the last line
    backward.device.launch(ScaleRows{rows, at_input, at_output, rows.weight.size()});
    add_columns(backward.device, network_.layout().weight(layer).in(totals_), at_input);
  }
  backward.device.launch(MeasureRowGradients{rows, at_output});
  backward.device.launch(NormBackward{rows, at_output, at_input});
}

void Backward::through_lstm(const BackwardPass& backward, Index layer) const {
  if (!backward.for_parameters || backward.batch.lengths.empty())
    fail("internal error: this pass cannot go back through an LSTM");
  const Index input = network_.graph()[layer].inputs.front();
  LstmCall pass = network_.lstm_call(layer, backward.batch);
  pass.pass = LstmCall::Pass::kBackward;
  pass.output_gradient = output_gradient(layer, backward.batch.rows);
  if (backward.wanted[input]) pass.input_gradient = output_gradient(input, backward.batch.rows);
  pass.weight_gradients = network_.layout().lstm(layer, totals_);
  backward.device.run_lstm(pass);
}

void Backward::through_gate(const BackwardPass& backward, Index layer) const {
  const LayerSpec& spec = network_.graph()[layer];
  const Index rows = backward.batch.rows;
  const DeviceSpan<float> at_input = output_gradient(spec.inputs.front(), rows);
  const DeviceSpan<const float> input = network_.output(spec.inputs.front(), rows);
  if (spec.activation == Activation::kGelu) {
    backward.device.launch(ActivateGatedBackward<Gelu>{at_input, output_gradient(layer, rows), input});
  } else {
    backward.device.launch(ActivateGatedBackward<Silu>{at_input, output_gradient(layer, rows), input});
  }
}

void Backward::through_gathering(const BackwardPass& backward, Index layer) const {
  const Graph& graph = network_.graph();
  const LayerSpec& spec = graph[layer];
  const Index rows = backward.batch.rows;
  BatchedCopies copies(backward.device);
  for (Index column = 0; const Index input : spec.inputs) {
    const LayerSpec& part = graph[input];
    const DeviceSpan<float> source = output_gradient(layer, rows).from(column);
    const bool accumulate = graph.last_reader(input) != layer;
    column += spec.kind == LayerKind::kJoin ? part.size() : part.width;
    if (!backward.wanted[input]) continue;
    if (spec.kind == LayerKind::kJoin && part.positions() > 1) {
      backward.device.launch(TransposeRows{output_gradient(input, rows), part.size(), source, spec.width, rows,
                                           part.width, part.positions(), accumulate});
    } else if (on_gpu_ && spec.kind == LayerKind::kJoin) {
      copies.add({.target = output_gradient(input, rows),
                  .source = source,
                  .rows = rows,
                  .width = part.width,
                  .source_stride = spec.width,
                  .accumulate = accumulate});
    } else {
      backward.device.launch(CopyRows{output_gradient(input, rows), part.width, source, spec.width,
                                      rows * spec.positions(), part.width, accumulate});
    }
  }
  copies.flush();
}

}  // namespace lockstep
