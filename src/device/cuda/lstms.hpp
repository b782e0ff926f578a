#pragma once

#include <map>
#include <optional>
#include <tuple>

#include "device/cuda/weight_space.hpp"

namespace lockstep {

// cuDNN's LSTMs, by its standard algorithm: the only one that takes sequences of unequal length.
class GpuLstms {
 public:
  // `device` runs kernels on the handle's stream.
  GpuLstms(Device& device, cudnnHandle_t handle);

  // Reads only the shapes and the address of the workspace.
  LstmSpaces spaces_needed(const LstmCall& job, bool tf32);
  // False, with nothing queued, if cuDNN does not take the shapes or needs more than the job's buffers. The answer
  // follows from shapes and sizes alone, and is the same for a kForward and its kBackward.
  [[nodiscard]] bool try_to_run(const LstmCall& job, bool tf32);

 private:
  using LstmDescriptor = Owned<cudnnRNNDescriptor_t, cudnnDestroyRNNDescriptor>;
  using RowsDescriptor = Owned<cudnnRNNDataDescriptor_t, cudnnDestroyRNNDataDescriptor>;

  struct Layer {
    LstmDescriptor lstm;
    WeightSpace weights;
  };

  // The workspace holds a copy of the weights, the gradient at the input, and cuDNN's own work space.
  struct Layout {
    Bytes gradient_start;
    Index gradient_floats;
    Bytes work_start;
    Bytes work;
    Bytes reserve;
  };

  // Parts of a job's buffers.
  struct Spaces {
    DeviceSpan<std::byte> reserve;
    DeviceSpan<std::byte> work;
    DeviceSpan<float> weights;         // or their gradients, where the tensors cannot be used in place
    DeviceSpan<float> input_gradient;  // which cuDNN writes even if it is not wanted
  };

  const Layer& layer_for(const LstmCall& job, bool tf32);
  bool describe_sequences(const LstmCall& job);
  std::optional<Layout> lay_out(const LstmCall& job, const Layer& layer);
  const float* place_weights(const LstmCall& job, const Layer& layer, const Spaces& spaces) const;
  void forward(const LstmCall& job, const Layer& layer, const Spaces& spaces) const;
  void backward(const LstmCall& job, const Layer& layer, const Spaces& spaces) const;

  Device& device_;
  cudnnHandle_t handle_;
  Owned<cudnnDropoutDescriptor_t, cudnnDestroyDropoutDescriptor> no_dropout_;
  std::map<std::tuple<Index, Index, bool>, Layer> layers_;  // by inputs, width and TF32
  // Set anew for each job, so that new lengths take no new memory.
  RowsDescriptor inputs_;
  RowsDescriptor outputs_;
  TensorDescriptor states_;
};

}  // namespace lockstep
