#pragma once

#include <fmt/format.h>

#include <cstddef>
#include <string>
#include <tuple>

#include "core/bf16.hpp"
#include "core/convolution_shape.hpp"
#include "core/device_span.hpp"
#include "kernels/activation.hpp"

namespace lockstep {

// One pass of a convolution, which replaces one of the three arrays from the other two. In a backward pass `output`
// and the array replaced are gradients. All are channels-last, the layout that cuDNN and oneDNN are fast in.
struct Convolution {
  enum class Pass { kForward, kInputGradient, kFilterGradient };
  using Key = std::tuple<Pass, ConvolutionShape, Index, Bytes>;

  Pass pass = Pass::kForward;
  ConvolutionShape shape;
  Index rows = 0;
  DeviceSpan<float> input;          // [rows, height, width, channels]
  DeviceSpan<float> filters;        // [filters, kernel, kernel, channels]
  DeviceSpan<float> output;         // [rows, output height, output width, filters]
  DeviceSpan<std::byte> workspace;  // a GPU takes the fastest repeatable algorithm that fits in it
  // Unless it is 0, the filters are as they were in any earlier pass with this number and these addresses.
  Index filters_version = 0;

  // If given, a forward pass adds the bias and activates.
  DeviceSpan<const float> bias = {};
  Activation activation = Activation::kNone;

  // If given, the pass works on these: copies of the two arrays that it reads and, on a GPU, room for the one that it
  // replaces. It adds in fp32, and cuDNN rounds each sum.
  struct Rounded {
    DeviceSpan<Bf16> input;
    DeviceSpan<Bf16> filters;
    DeviceSpan<Bf16> output;
  };
  Rounded rounded = {};

  // A ReLU has made much of it 0.
  bool input_is_sparse = false;
  bool gradient_is_sparse = false;  // at the output

  bool is_rounded() const { return !(pass == Pass::kFilterGradient ? rounded.input : rounded.filters).empty(); }
  Index input_size() const { return rows * shape.height * shape.width * shape.channels; }
  Index filters_size() const { return shape.filters * shape.filter_size(); }
  Index output_size() const { return rows * shape.output_positions() * shape.filters; }

  // Of these arrays or the rounded ones.
  template <class Arrays>
  auto replaced_in(const Arrays& arrays) const {
    if (pass == Pass::kForward) return arrays.output.subspan(0, output_size());
    return pass == Pass::kInputGradient ? arrays.input.subspan(0, input_size())
                                        : arrays.filters.subspan(0, filters_size());
  }
  DeviceSpan<float> replaced() const { return replaced_in(*this); }

  // What a back end's choice of algorithm depends on.
  Key key() const { return {pass, shape, rows, workspace.size()}; }

  bool is_within_buffers() const {
    const auto holds = [&](DeviceSpan<float> floats, DeviceSpan<Bf16> copy, Index size, Pass writer) {
      return floats.size() >= size && (!is_rounded() || copy.size() >= size || (pass == writer && copy.empty()));
    };
    return holds(input, rounded.input, input_size(), Pass::kInputGradient) &&
           holds(filters, rounded.filters, filters_size(), Pass::kFilterGradient) &&
           holds(output, rounded.output, output_size(), Pass::kForward) &&
           (bias.empty() || (pass == Pass::kForward && bias.size() == shape.filters));
  }

  std::string describe() const {
    const char* backward = pass == Pass::kInputGradient ? "input gradient" : "filter gradient";
    return fmt::format("the {} of {} {}x{} filters over {} images of {}x{}x{} (stride {}, padding {}){}",
                       pass == Pass::kForward ? "convolution" : backward, shape.filters, shape.kernel, shape.kernel,
                       rows, shape.channels, shape.height, shape.width, shape.stride, shape.padding,
                       is_rounded() ? " in bf16" : "");
  }
};

}  // namespace lockstep
