#include "device/cuda/lstms.hpp"

namespace lockstep {
namespace {

// Since 8.9.1 cuDNN ignores a device copy of the lengths. It has them from the data descriptors, which copy the host's.
constexpr const std::int32_t* kNoDeviceLengths = nullptr;
static_assert(CUDNN_MAJOR >= 9);

constexpr Bytes kSpaceAlignment = 256;

cudnnForwardMode_t forward_mode(const LstmCall& job) {
  return job.pass == LstmCall::Pass::kInfer ? CUDNN_FWD_MODE_INFERENCE : CUDNN_FWD_MODE_TRAINING;
}

}  // namespace

GpuLstms::GpuLstms(Device& device, cudnnHandle_t handle) : device_(device), handle_(handle) {
  create(no_dropout_, cudnnCreateDropoutDescriptor, "cudnnCreateDropoutDescriptor");
  check(cudnnSetDropoutDescriptor(no_dropout_.get(), handle, 0, nullptr, 0, 0), "cudnnSetDropoutDescriptor");
  create(inputs_, cudnnCreateRNNDataDescriptor, "cudnnCreateRNNDataDescriptor");
  create(outputs_, cudnnCreateRNNDataDescriptor, "cudnnCreateRNNDataDescriptor");
  create(states_, cudnnCreateTensorDescriptor, "cudnnCreateTensorDescriptor");
}

LstmSpaces GpuLstms::spaces_needed(const LstmCall& job, bool tf32) {
  const std::optional<Layout> layout = lay_out(job, layer_for(job, tf32));
  if (!layout) fail_call("cudnnSetRNNDataDescriptor or cudnnGetRNNTempSpaceSizes does not support the shapes");
  return {layout->work_start + layout->work, layout->reserve};
}

bool GpuLstms::try_to_run(const LstmCall& job, bool tf32) {
  const Layer& layer = layer_for(job, tf32);
  const std::optional<Layout> layout = lay_out(job, layer);
  if (!layout || layout->reserve > job.kept.size_bytes() || layout->work_start + layout->work > job.workspace.size())
    return false;
  // Exactly what was asked for, so that spare room cannot change cuDNN's choice of kernels.
  const Spaces spaces{job.kept.as<std::byte>().subspan(0, layout->reserve),
                      job.workspace.subspan(layout->work_start, layout->work),
                      job.workspace.as<float>().subspan(0, layer.weights.floats()),
                      job.workspace.from(layout->gradient_start).as<float>().subspan(0, layout->gradient_floats)};
  if (job.pass == LstmCall::Pass::kBackward) {
    backward(job, layer, spaces);
  } else {
    forward(job, layer, spaces);
  }
  return true;
}

const GpuLstms::Layer& GpuLstms::layer_for(const LstmCall& job, bool tf32) {
  const std::tuple key(job.inputs, job.width, tf32);
  if (const auto known = layers_.find(key); known != layers_.end()) return known->second;
  LstmDescriptor lstm;
  create(lstm, cudnnCreateRNNDescriptor, "cudnnCreateRNNDescriptor");
  const auto width = static_cast<int>(job.width);
  // A projection as wide as the layer means none. The default math type allows TF32.
  check(cudnnSetRNNDescriptor_v8(lstm.get(), CUDNN_RNN_ALGO_STANDARD, CUDNN_LSTM, CUDNN_RNN_DOUBLE_BIAS,
                                 CUDNN_UNIDIRECTIONAL, CUDNN_LINEAR_INPUT, CUDNN_DATA_FLOAT, CUDNN_DATA_FLOAT,
                                 tf32 ? CUDNN_DEFAULT_MATH : CUDNN_FMA_MATH, static_cast<int>(job.inputs), width, width,
                                 1, no_dropout_.get(), CUDNN_RNN_PADDED_IO_DISABLED),
        "cudnnSetRNNDescriptor_v8");
  const WeightSpace weights(handle_, lstm.get(), job.inputs, job.width, job.workspace.data());
  return layers_.emplace(key, Layer{std::move(lstm), weights}).first->second;
}

bool GpuLstms::describe_sequences(const LstmCall& job) {
  const std::span<const std::int32_t> lengths = job.sequences.lengths;
  const auto count = static_cast<int>(lengths.size());
  const auto width = static_cast<int>(job.width);
  const std::array sides = {1, count, width};
  const std::array strides = {count * width, width, 1};
  const auto describe = [&](const RowsDescriptor& rows, Index columns) {
    return is_supported(
        cudnnSetRNNDataDescriptor(rows.get(), CUDNN_DATA_FLOAT, CUDNN_RNN_DATA_LAYOUT_SEQ_MAJOR_PACKED, lengths.front(),
                                  count, static_cast<int>(columns), lengths.data(), nullptr),
        "cudnnSetRNNDataDescriptor");
  };
  check(cudnnSetTensorNdDescriptor(states_.get(), CUDNN_DATA_FLOAT, 3, sides.data(), strides.data()),
        "cudnnSetTensorNdDescriptor");
  return describe(inputs_, job.inputs) && describe(outputs_, job.width);
}

// A forward pass cannot know where its gradients will go, so room for copies is set aside whether or not it is used.
std::optional<GpuLstms::Layout> GpuLstms::lay_out(const LstmCall& job, const Layer& layer) {
  if (!describe_sequences(job)) return std::nullopt;
  std::size_t work = 0;
  std::size_t reserve = 0;
  if (!is_supported(
          cudnnGetRNNTempSpaceSizes(handle_, layer.lstm.get(), forward_mode(job), inputs_.get(), &work, &reserve),
          "cudnnGetRNNTempSpaceSizes")) {
    return std::nullopt;
  }
  const Index gradient_floats = job.pass == LstmCall::Pass::kInfer ? 0 : job.sequences.rows * job.inputs;
  const Bytes gradient_start = round_up(layer.weights.floats() * Bytes{sizeof(float)}, kSpaceAlignment);
  const Bytes work_start = round_up(gradient_start + gradient_floats * Bytes{sizeof(float)}, kSpaceAlignment);
  return Layout{gradient_start, gradient_floats, work_start, static_cast<Bytes>(work), static_cast<Bytes>(reserve)};
}

const float* GpuLstms::place_weights(const LstmCall& job, const Layer& layer, const Spaces& spaces) const {
  if (layer.weights.is_formed_by(job.weights)) return job.weights.input.data();
  layer.weights.load(device_, spaces.weights, job.weights);
  return spaces.weights.data();
}

void GpuLstms::forward(const LstmCall& job, const Layer& layer, const Spaces& spaces) const {
  const bool infers = job.pass == LstmCall::Pass::kInfer;
  const float* weights = place_weights(job, layer, spaces);
  check(cudnnRNNForward(handle_, layer.lstm.get(), forward_mode(job), kNoDeviceLengths, inputs_.get(), job.input.data(),
                        outputs_.get(), job.output.data(), states_.get(), job.first_hidden.data(), nullptr,
                        states_.get(), job.first_cell.data(), infers ? job.last_cell.data() : nullptr,
                        spaces.weights.size_bytes(), weights, spaces.work.size(), spaces.work.data(),
                        spaces.reserve.size(), infers ? nullptr : spaces.reserve.data()),
        "cudnnRNNForward");
}

void GpuLstms::backward(const LstmCall& job, const Layer& layer, const Spaces& spaces) const {
  // No gradient comes from the last states, and none goes to the first.
  const float* weights = place_weights(job, layer, spaces);
  const DeviceSpan<float> input_gradient = job.input_gradient.empty() ? spaces.input_gradient : job.input_gradient;
  check(cudnnRNNBackwardData_v8(handle_, layer.lstm.get(), kNoDeviceLengths, outputs_.get(), job.output.data(),
                                job.output_gradient.data(), inputs_.get(), input_gradient.data(), states_.get(),
                                job.first_hidden.data(), nullptr, nullptr, states_.get(), job.first_cell.data(),
                                nullptr, nullptr, spaces.weights.size_bytes(), weights, spaces.work.size(),
                                spaces.work.data(), spaces.reserve.size(), spaces.reserve.data()),
        "cudnnRNNBackwardData_v8");

  // This call only adds, and does not read the weights, so their copy may make way.
  const bool in_place = layer.weights.is_formed_by(job.weight_gradients);
  if (!in_place) device_.launch(Fill{spaces.weights, 0});
  check(cudnnRNNBackwardWeights_v8(
            handle_, layer.lstm.get(), CUDNN_WGRAD_MODE_ADD, kNoDeviceLengths, inputs_.get(), job.input.data(),
            states_.get(), job.first_hidden.data(), outputs_.get(), job.output.data(), spaces.weights.size_bytes(),
            in_place ? job.weight_gradients.input.data() : spaces.weights.data(), spaces.work.size(),
            spaces.work.data(), spaces.reserve.size(), spaces.reserve.data()),
        "cudnnRNNBackwardWeights_v8");
  if (!in_place) layer.weights.add_to(device_, job.weight_gradients, spaces.weights);
}

}  // namespace lockstep
