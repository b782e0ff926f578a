#include "device/cpu/mlp_gradient.hpp"

#include <algorithm>

#include "device/cpu/mlp_products.hpp"
#include "device/cpu/sparse_gemm.hpp"
#include "device/cpu/sparse_rows.hpp"
#include "device/cpu/targets.hpp"
#include "device/cpu/tile_loss.hpp"
#include "device/cpu/tiles.hpp"

namespace lockstep {
namespace {

// target[column, row] = source[row, column]
void transpose(const float* source, Index rows, Index columns, float* target) {
  for (Index row = 0; row < rows; row += 4) {
    Index column = 0;
    for (; column + 4 <= columns; column += 4)
      transpose_four({source + row * columns + column, 1, columns}, target + column * rows + row, rows);
    for (; column < columns; ++column)
      unrolled<4>([&](Index i) { target[column * rows + row + i] = source[(row + i) * columns + column]; });
  }
}

// Every layer reads the observation or the layer before it, and the policy's come before the value's.
template <class Target>
class MlpGradient {
 public:
  MlpGradient(const MlpPpoGradient& kernel, VectorSet set)
      : kernel_(kernel),
        set_(set),
        layers_(host_view(kernel.mlp.layers)),
        places_(layers_),
        parameters_(kernel.mlp.parameters.data()),
        totals_(kernel.block_totals.data()),
        scratch_(kernel.cpu_scratch.data()) {}

  void run() const {
    for (std::size_t number = 0; number < layers_.size(); ++number) prepare(layers_[number], places_.layers[number]);
    const Index rows = kernel_.load.records.count;
    const Index each = skips_zeros_of(1)
                           ? kSparseBlock
                           : round_up(divide_up(rows, divide_up(rows, MlpScratch::kTileRows)), MlpScratch::kRowStep);
    for (Index first = 0; first < rows; first += each) add_tile({first, std::min(each, rows - first)});
    for (std::size_t number = 0; number < layers_.size(); ++number) finish(layers_[number], places_.layers[number]);
  }

 private:
  using Products = MlpProducts<Target>;

  // Of a hidden layer's input, and of its gradient. The input's gradient replaces the input that gates it, so it must
  // be summed in one block.
  bool skips_zeros_of(std::size_t number) const {
    const MlpLayer& layer = layers_[number];
    return skips_zeros(set_) && layer.depth > 1 && !layer.is_output && layer.activation == Activation::kRelu &&
           layers_[number - 1].activation == Activation::kRelu && layer.width == kSparseBlock &&
           layer.inputs % kSparseBlock == 0;
  }

  void prepare(const MlpLayer& layer, const MlpScratch::Layer& place) const {
    if (layer.is_output) return;
    Target::run([&] { transpose(parameters_ + layer.weight, layer.width, layer.inputs, scratch_ + place.transposed); });
    if (layer.depth == 1) std::fill_n(scratch_ + place.transposed_gradient, layer.inputs * layer.width, 0.F);
  }

  void finish(const MlpLayer& layer, const MlpScratch::Layer& place) const {
    for (Index unit = 0; unit < layer.width && layer.depth == 1; ++unit) {
      for (Index input = 0; input < layer.inputs; ++input)
        totals_[layer.weight + unit * layer.inputs + input] +=
            scratch_[place.transposed_gradient + input * layer.width + unit];
    }
  }

  Destination outputs_of(std::size_t number) const {
    return {scratch_ + places_.layers[number].outputs, places_.layers[number].stride, 1};
  }

  Strided inputs_of(std::size_t number) const {
    if (layers_[number].depth == 1) return {scratch_, layers_[number].inputs, 1};
    return {outputs_of(number - 1).data, outputs_of(number - 1).row_stride, 1};
  }

  // The rows that pad a tile have inputs of 0, and then no gradient.
  void add_tile(Range rows) const {
    const Index padded = round_up(rows.count, MlpScratch::kRowStep);
    Target::run([&] { load(kernel_.load, rows); });
    std::fill(scratch_ + rows.count * kernel_.load.width, scratch_ + padded * kernel_.load.width, 0.F);
    for (std::size_t number = 0; number < layers_.size(); ++number) forward(number, rows.count, padded);
    const auto action_layer = std::ranges::find(layers_, true, &MlpLayer::is_output) - layers_.begin();
    apply_loss(rows, outputs_of(action_layer).data, outputs_of(layers_.size() - 1).data);
    for (std::size_t number = layers_.size(); number-- > 0;) backward(number, rows.count, padded);
  }

  // Samples lie scattered over the rollout, so what the loss will read is fetched meanwhile.
  void load(const LoadObservations inputs, Range rows) const {
    const PpoLoss& loss = kernel_.loss;
    for (Index row = 0; row < rows.count; ++row) {
      const Index sample = inputs.records.index(rows.first + row);
      for (const float* wanted : {&loss.actions[sample * loss.distribution.action_width], &loss.old_values[sample],
                                  &loss.old_log_probabilities[sample * loss.head_width], &loss.advantages[sample]})
        __builtin_prefetch(wanted);
      for (Index column = 0; column < inputs.width; ++column)
        scratch_[row * inputs.width + column] = inputs.value(rows.first + row, column);
    }
  }

  void forward(std::size_t number, Index rows, Index padded) const {
    const MlpLayer& layer = layers_[number];
    Destination outputs = outputs_of(number);
    if (!layer.is_output) {
      const Strided weights{scratch_ + places_.layers[number].transposed, layer.width, 1};
      GemmView product{outputs, inputs_of(number), weights, padded, layer.width, layer.inputs};
      if (skips_zeros_of(number)) {
        product.output.bias = {parameters_ + layer.bias, 0, 1};
        product.output.rectify = true;
        product.rows = rows;
        multiply_sparse(product);
      } else {
        Products::activate(product, parameters_ + layer.bias, layer.activation);
      }
      return;
    }
    outputs.bias = {parameters_ + layer.bias, 0, 1};
    multiply_by_tiles(
        {outputs, inputs_of(number), {parameters_ + layer.weight, 1, layer.inputs}, rows, layer.width, layer.inputs},
        set_);
    std::fill(outputs.address(rows, 0), outputs.address(padded, 0), 0.F);
  }

  void apply_loss(Range rows, float* outputs, float* values) const {
    const PpoLoss& loss = kernel_.loss;
    float* const log_std_gradient = totals_ + kernel_.log_std_offset;
    float* const stats = totals_ + kernel_.totals_size - kLossStatsWidth;
    if (TileLoss::suits(loss)) {
      Target::run([&] { TileLoss(loss, rows).run(outputs, values, log_std_gradient, stats); });
      return;
    }
    const Index width = loss.distribution.output_width;
    const Index deviations = loss.distribution.log_std.size();
    std::copy_n(outputs, rows.count * width, &kernel_.action_outputs[rows.first * width]);
    std::copy_n(values, rows.count, &kernel_.values[rows.first]);
    for (Index row = rows.first; row < rows.end(); ++row) {
      loss.of_row(row);
      for (Index i = 0; i < deviations; ++i) log_std_gradient[i] += loss.log_std_gradient[row * deviations + i];
      for (Index i = 0; i < kLossStatsWidth; ++i) stats[i] += loss.row_stats[row * kLossStatsWidth + i];
    }
    std::copy_n(&loss.output_gradient[rows.first * width], rows.count * width, outputs);
    std::copy_n(&loss.value_gradient[rows.first], rows.count, values);
  }

  void backward(std::size_t number, Index rows, Index padded) const {
    const MlpLayer& layer = layers_[number];
    const Strided gradient{outputs_of(number).data, outputs_of(number).row_stride, 1};
    if (layer.depth == 1) {  // the observation may be too narrow for a vector
      const Destination sums{scratch_ + places_.layers[number].transposed_gradient, layer.width, 1};
      Products::accumulate({sums, inputs_of(number).transposed(), gradient, layer.inputs, layer.width, rows});
      return;
    }
    for (Index unit = 0; unit < layer.width && layer.is_output; ++unit) {
      float sum = 0;
      for (Index row = 0; row < rows; ++row) sum += gradient.at(row, unit);
      totals_[layer.bias + unit] += sum;
    }
    const GemmView to_weights{{totals_ + layer.weight, layer.inputs, 1, true},
                              gradient.transposed(),
                              inputs_of(number),
                              layer.width,
                              layer.inputs,
                              rows};
    GemmView to_inputs{outputs_of(number - 1), gradient,   {parameters_ + layer.weight, layer.inputs, 1}, padded,
                       layer.inputs,           layer.width};
    const MlpLayer& before = layers_[number - 1];
    if (!skips_zeros_of(number)) {
      Products::accumulate(to_weights);
      Products::deactivate(to_inputs, totals_ + before.bias, before.activation);
      return;
    }
    multiply_sparse(to_weights);
    to_inputs.output.gate = inputs_of(number);
    multiply_sparse(to_inputs);
    Products::add_columns(inputs_of(number), rows, layer.inputs, totals_ + before.bias);
  }

  const MlpPpoGradient& kernel_;
  VectorSet set_;
  std::span<const MlpLayer> layers_;
  MlpScratch places_;
  const float* parameters_;
  float* totals_;
  float* scratch_;
};

}  // namespace

void add_mlp_gradient(const MlpPpoGradient& kernel, VectorSet set) {
  visit_target(set, [&]<class Target>(Target) { MlpGradient<Target>(kernel, set).run(); });
}

}  // namespace lockstep
