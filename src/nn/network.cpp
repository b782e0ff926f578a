#include "nn/network.hpp"

#include <algorithm>
#include <limits>

#include "nn/batched_copies.hpp"

namespace lockstep {
namespace {

// A few rows pass through a small layer twice as fast if its weights lie along the outputs.
constexpr Index kMinTransposedWidth = 16;
constexpr Index kMaxTransposedWeights = 16'384;

// Kernels number the positions or the channels of a pass's images in 32 bits.
Index max_divided_rows(const Graph& graph) {
  Index lines = 0;
  for (const LayerSpec& layer : graph.layers()) {
    if (layer.positions() > 1) lines = std::max({lines, layer.positions(), layer.width});
  }
  return lines == 0 ? std::numeric_limits<Index>::max() : std::numeric_limits<std::uint32_t>::max() / lines;
}

}  // namespace

Network::Network(const MemoryScope& memory, Graph graph, const std::vector<FreeParameter>& free_parameters,
                 WorkspaceLimits limits)
    : graph_(std::move(graph)),
      layout_(graph_, free_parameters),
      limits_(limits),
      state_width_(graph_.state_width()),
      parameters_(layout_.declare_saved(memory, "parameters")),
      operands_(memory.within("activations"), graph_, layout_, limits.rows, limits.paths),
      max_divided_rows_(max_divided_rows(graph_)) {
  for (Index layer = 0; layer < graph_.size(); ++layer)
    layers_.push_back(declare_layer(memory.within("activations"), layer));
  workspace_ = memory.device<std::byte>("cuDNN workspace",
                                        {graph_.has_convolutions() || state_width_ > 0 ? limits.workspace() : 0});
  single_steps_ = memory.host<std::int32_t>("activations/lengths", {state_width_ > 0 ? limits.rows : 0});
}

Network::LayerMemory Network::declare_layer(const MemoryScope& memory, Index layer) const {
  const LayerSpec& spec = graph_[layer];
  LayerMemory own{memory.device<float>(spec.name, {limits_.rows, spec.size()}), std::vector<bool>(layer + 1)};
  own.needs[layer] = true;
  for (const Index input : spec.inputs) {
    for (Index earlier = 0; earlier <= input; ++earlier)
      own.needs[earlier] = own.needs[earlier] || layers_[input].needs[earlier];
  }
  if (!is_for_gpu(limits_.paths) && spec.is_gemm() && spec.width >= kMinTransposedWidth &&
      layout_.weight(layer).size() <= kMaxTransposedWeights)
    own.transposed = memory.device<float>(spec.name + " transposed weights", {layout_.weight(layer).size()});
  const Index reader = graph_.first_reader(layer);
  if (limits_.paths.cublaslt == true && spec.is_gemm() && spec.activation == Activation::kRelu &&
      !operands_.is_rounded(layer) && reader >= 0 && graph_[reader].is_gemm()) {
    own.mask = memory.device<std::byte>(spec.name + " mask",
                                        {limits_.rows, spec.positions(), Gemm::mask_row_bytes(spec.width)});
  }
  if (spec.kind == LayerKind::kNorm)
    own.statistics = memory.device<RowStatistics>(spec.name + " statistics", {limits_.rows, spec.positions()});
  if (spec.kind == LayerKind::kLstm) {
    own.first_hidden = memory.device<float>(spec.name + " first hidden", {limits_.rows, spec.width});
    own.first_cell = memory.device<float>(spec.name + " first cell", {limits_.rows, spec.width});
    own.last_cell = memory.device<float>(spec.name + " last cell", {limits_.rows, spec.width});
    own.kept = memory.device<float>(spec.name + " gates", {limits_.kept_floats(spec.width)});
  }
  return own;
}

Network::FrozenWeights::FrozenWeights(const Network& network, Device& device)
    : network_(network), is_nested_(network.frozen_) {
  if (is_nested_) return;
  network.operands_.copy_weights(device, network.parameters_);
  for (Index layer = 0; layer < network.graph_.size(); ++layer) {
    if (const DeviceSpan<float> transposed = network.layers_[layer].transposed; !transposed.empty()) {
      const Index width = network.graph_[layer].width;
      device.launch(TransposeRows{transposed, 0, network.layout_.weight(layer).in(network.parameters_), 0, 1, width,
                                  transposed.size() / width});
    }
  }
  network.frozen_ = true;
  ++network.freezes_;
}

DeviceSpan<float> Network::output_in(Index layer, const Batch& batch) const {
  if (layer >= std::ssize(batch.inputs) || batch.inputs[layer].empty()) return output(layer, batch.rows);
  const Index floats = batch.rows * graph_[layer].size();
  if (graph_[layer].kind != LayerKind::kInput || batch.inputs[layer].size() < floats)
    fail("internal error: {} floats cannot stand for layer {}", batch.inputs[layer].size(), graph_[layer].name);
  return batch.inputs[layer].subspan(0, floats);
}

void Network::begin_pass(Device& device, const Batch& batch) const {
  if (batch.rows > max_divided_rows_) {
    does_not_fit("a pass takes at most {} images of this size, not {}; use smaller minibatches", max_divided_rows_,
                 batch.rows);
  }
  if (!is_frozen_for(batch)) operands_.copy_weights(device, parameters_for(batch));
}

// At once, since a pass that was captured with frozen weights copies none.
void Network::end_pass(Device& device, const Batch& batch) const {
  if (frozen_ && !is_frozen_for(batch)) operands_.copy_weights(device, parameters_);
}

void Network::forward(Device& device, const Batch& batch) const {
  begin_pass(device, batch);
  for (Index layer = 0; layer < graph_.size(); ++layer) run_layer(device, layer, batch);
  end_pass(device, batch);
}

void Network::forward_to(Device& device, Index layer, const Batch& batch) const {
  begin_pass(device, batch);
  for (Index earlier = 0; earlier <= layer; ++earlier) {
    if (layers_[layer].needs[earlier]) run_layer(device, earlier, batch);
  }
  end_pass(device, batch);
}

void Network::load_states(Device& device, DeviceSpan<const float> states, Index count,
                          DeviceSpan<const Index> chosen) const {
  for (Index layer = 0, column = 0; column < state_width_; ++layer) {
    if (graph_[layer].kind != LayerKind::kLstm) continue;
    const Index width = graph_[layer].width;
    for (const DeviceSpan<float> part : {layers_[layer].first_hidden, layers_[layer].first_cell}) {
      device.launch(CopyRows{part, width, states.from(column), state_width_, count, width, false, 1, chosen});
      column += width;
    }
  }
}

void Network::store_states(Device& device, DeviceSpan<float> states, Index count) const {
  for (Index layer = 0, column = 0; column < state_width_; ++layer) {
    if (graph_[layer].kind != LayerKind::kLstm) continue;
    const Index width = graph_[layer].width;
    for (const DeviceSpan<float> part : {layers_[layer].output, layers_[layer].last_cell}) {
      device.launch(CopyRows{states.from(column), state_width_, part, width, count, width});
      column += width;
    }
  }
}

void Network::advance_states(Device& device, const Batch& batch, DeviceSpan<float> states) const {
  const Index count = std::ssize(batch.lengths);
  begin_pass(device, batch);
  for (Index layer = 0, column = 0; column < state_width_; ++layer) {
    if (graph_[layer].kind != LayerKind::kLstm) {
      run_layer(device, layer, batch);
      continue;
    }
    LstmCall call = lstm_call(layer, batch);
    call.pass = LstmCall::Pass::kInfer;
    device.run_lstm(call);
    operands_.copy_output(device, layer, call.output);
    for (const DeviceSpan<float> part : {call.output.from((batch.rows - count) * call.width), call.last_cell}) {
      device.launch(CopyRows{states.from(column), state_width_, part, call.width, count, call.width});
      column += call.width;
    }
  }
  end_pass(device, batch);
}

Convolution Network::convolution(Index layer, const Batch& batch, Range rows) const {
  const auto part = [&](auto array, Index of) {
    return array.subspan(rows.first * graph_[of].size(), rows.count * graph_[of].size());
  };
  const Index input = graph_[layer].inputs.front();
  Convolution pass{.shape = graph_.convolution(layer),
                   .rows = rows.count,
                   .input = part(output_in(input, batch), input),
                   .filters = operands_.filters(layer),
                   .output = part(output(layer, batch.rows), layer),
                   .workspace = workspace_.subspan(0, limits_.convolution_workspace),
                   .filters_version = is_frozen_for(batch) ? freezes_ : 0,
                   .input_is_sparse = graph_.is_rectified(input),
                   .gradient_is_sparse = graph_.is_rectified(layer)};
  if (operands_.is_rounded(layer)) {
    pass.rounded = operands_.rounded_arrays(layer);
    pass.rounded.input = part(pass.rounded.input, input);
  }
  return pass;
}

void Network::convolve(Device& device, Index layer, const Batch& batch) const {
  for (Range part = batch.convolved_from(0); part.count > 0; part = batch.convolved_from(part.end())) {
    Convolution pass = convolution(layer, batch, part);
    pass.bias = layout_.bias(layer).in(parameters_for(batch));
    pass.activation = graph_[layer].activation;
    device.convolve(pass);
  }
}

LstmCall Network::lstm_call(Index layer, const Batch& batch) const {
  const bool acting = batch.lengths.empty();
  if (acting) std::ranges::fill(single_steps_.first(batch.rows), 1);
  const LayerMemory& own = layers_[layer];
  return {.pass = acting ? LstmCall::Pass::kInfer : LstmCall::Pass::kForward,
          .inputs = graph_.input_of(layer).width,
          .width = graph_[layer].width,
          .sequences = {acting ? single_steps_.first(batch.rows) : batch.lengths, batch.rows},
          .weights = layout_.lstm(layer, parameters_for(batch)),
          .input = output_in(graph_[layer].inputs.front(), batch),
          .first_hidden = own.first_hidden,
          .first_cell = own.first_cell,
          .output = output(layer, batch.rows),
          .last_cell = own.last_cell,
          .kept = own.kept,
          .workspace = workspace_,
          .resets = batch.resets};
}

NormRows Network::norm_rows(Index layer, const Batch& batch) const {
  return {output(graph_[layer].inputs.front(), batch.rows), layout_.weight(layer).in(parameters_for(batch)),
          layers_[layer].statistics.subspan(0, batch.rows * graph_[layer].positions())};
}

void Network::gather_inputs(Device& device, Index layer, const Batch& batch) const {
  const LayerSpec& spec = graph_[layer];
  const Index rows = batch.rows;
  BatchedCopies copies(device);
  for (Index column = 0; const Index input : spec.inputs) {
    const LayerSpec& part = graph_[input];
    const DeviceSpan<float> target = output(layer, rows).from(column);
    const DeviceSpan<const float> source = output_in(input, batch);
    if (spec.kind == LayerKind::kJoin && part.positions() > 1) {
      device.launch(TransposeRows{target, spec.width, source, part.size(), rows, part.positions(), part.width});
    } else if (is_for_gpu(limits_.paths) && spec.kind == LayerKind::kJoin) {
      copies.add({.target = target, .source = source, .rows = rows, .width = part.width, .target_stride = spec.width});
    } else {
      device.launch(CopyRows{target, spec.width, source, part.width, rows * spec.positions(), part.width, false,
                             spec.positions() / part.positions()});
    }
    column += spec.kind == LayerKind::kJoin ? part.size() : part.width;
  }
  copies.flush();
}

void Network::select_columns(Device& device, Index layer, const Batch& batch) const {
  const LayerSpec& spec = graph_[layer];
  const Index stride = graph_.input_of(layer).width;
  for (Index column = 0; const Range part : spec.columns) {
    device.launch(CopyRows{output(layer, batch.rows).from(column), spec.width,
                           output_in(spec.inputs.front(), batch).from(part.first), stride, batch.rows, part.count});
    column += part.count;
  }
}

void Network::activate(Device& device, Index layer, const Batch& batch) const {
  const DeviceSpan<const float> input = output(graph_[layer].inputs.front(), batch.rows);
  if (graph_[layer].activation == Activation::kGelu) {
    device.launch(ActivateGated<Gelu>{output(layer, batch.rows), input});
  } else {
    device.launch(ActivateGated<Silu>{output(layer, batch.rows), input});
  }
}

void Network::multiply(Device& device, Index layer, const Batch& batch) const {
  const LayerSpec& spec = graph_[layer];
  const LayerMemory& own = layers_[layer];
  const DeviceSpan<const float> parameters = parameters_for(batch);
  const bool transposed = is_frozen_for(batch) && !own.transposed.empty();
  const bool may_go_back = !frozen_ && batch.parameters.empty();
  const Fused fused = device.multiply(
      {.output = output(layer, batch.rows),
       .left = operands_.input(layer, output_in(spec.inputs.front(), batch)),
       .right = transposed ? own.transposed : operands_.weight(layer, layout_.weight(layer).in(parameters)),
       .rows = batch.rows * spec.positions(),
       .columns = spec.width,
       .depth = operands_.padded_width(layer),
       .right_transposed = !transposed,
       .activation = spec.activation,
       .bias = layout_.bias(layer).in(parameters),
       .mask = may_go_back ? own.mask : DeviceSpan<std::byte>(),
       .left_is_sparse = graph_.is_rectified(spec.inputs.front())});
  own.has_mask = fused == Fused::kEpilogueAndMask;
}

void Network::normalize(Device& device, Index layer, const Batch& batch) const {
  const NormRows input = norm_rows(layer, batch);
  const DeviceSpan<float> values = output(layer, batch.rows);
  const DeviceSpan<const float> bias = layout_.bias(layer).in(parameters_for(batch));
  if (is_for_gpu(limits_.paths)) {
    device.launch(NormalizeRows{input, values, bias, graph_[layer].activation});
    return;
  }
  device.launch(MeasureRows{input});
  device.launch(ScaleRows{input, values, input.weight});
  device.activate(values, bias, graph_[layer].activation);
}

void Network::run_layer(Device& device, Index layer, const Batch& batch) const {
  const LayerSpec& spec = graph_[layer];
  if (spec.is_gemm()) {
    multiply(device, layer, batch);
  } else if (spec.has_spatial_kernel()) {
    convolve(device, layer, batch);
  } else if (spec.kind == LayerKind::kNorm) {
    normalize(device, layer, batch);
  } else if (spec.kind == LayerKind::kLstm) {
    device.run_lstm(lstm_call(layer, batch));
  } else if (spec.kind == LayerKind::kActivation) {
    activate(device, layer, batch);
  } else if (spec.kind == LayerKind::kSelect) {
    select_columns(device, layer, batch);
  } else if (spec.kind != LayerKind::kInput) {
    gather_inputs(device, layer, batch);
  }
  if (operands_.copies_output(layer)) operands_.copy_output(device, layer, output_in(layer, batch));
}

}  // namespace lockstep
