#include "device/cpu/convolutions.hpp"

#include <algorithm>
#include <array>
#include <functional>
#include <string_view>

#include "device/cpu/filter_gradient.hpp"
#include "device/cpu/onednn.hpp"

namespace lockstep {
namespace {

using Pass = Convolution::Pass;
using Layout = dnnl::memory::format_tag;

// In bf16 a pass reads the rounded copies of two arrays, and still writes floats.
std::byte* address_of(const Convolution& convolution, DeviceSpan<float> floats, DeviceSpan<Bf16> rounded, Pass writer) {
  return convolution.is_rounded() && convolution.pass != writer ? rounded.as<std::byte>().data()
                                                                : floats.as<std::byte>().data();
}

// The arrays of some rows, as a pass takes them.
struct ArrayLayouts {
  ArrayLayouts(const Convolution& convolution, Index rows, Pass pass) {
    const ConvolutionShape& shape = convolution.shape;
    const auto type = [&](Pass writer) {
      return convolution.is_rounded() && pass != writer ? dnnl::memory::data_type::bf16 : dnnl::memory::data_type::f32;
    };
    const dnnl::memory::dims filter_dims = {shape.filters, shape.channels, shape.kernel, shape.kernel};
    input = {{rows, shape.channels, shape.height, shape.width}, type(Pass::kInputGradient), Layout::nhwc};
    output = {{rows, shape.filters, shape.output_height(), shape.output_width()}, type(Pass::kForward), Layout::nhwc};
    filters = {filter_dims, type(Pass::kFilterGradient), Layout::ohwi};
    blocked_filters = {filter_dims, type(Pass::kFilterGradient), Layout::any};
  }

  dnnl::memory::desc input, output, filters, blocked_filters;
};

}  // namespace

struct CpuConvolutions::Engine {
  // What one chunk of a batch has to itself, whichever convolution it is of.
  struct ThreadScratch {
    dnnl::stream stream;
    dnnl::memory scratch;
    dnnl::memory filter_gradient;

    // Through the C interface, because the C++ one allocates for every call.
    void execute(const dnnl::primitive& primitive, std::initializer_list<dnnl_exec_arg_t> arguments) {
      dnnl::error::wrap_c_api(
          dnnl_primitive_execute(primitive.get(), stream.get(), static_cast<int>(arguments.size()), arguments.begin()),
          "could not execute a primitive");
      stream.wait();
    }
  };

  // Pages that are never touched, as most are with a single thread, take no memory.
  void grow(dnnl::memory& memory, std::size_t bytes) const {
    if (memory && memory.get_desc().get_size() >= bytes) return;
    const auto size = static_cast<Index>(std::max<std::size_t>(bytes, 1));
    memory = {{{size}, dnnl::memory::data_type::u8, Layout::a}, engine};
  }

  dnnl::engine engine{dnnl::engine::kind::cpu, 0};
  std::array<ThreadScratch, Cores::kMaxChunks> thread_scratch;
};

class CpuConvolutions::Compiled {
 public:
  Compiled(Engine& shared, const Convolution& convolution)
      : pass_(convolution.pass), chunks_(chunks(convolution.shape, convolution.rows)) {
    const dnnl::engine& engine = shared.engine;
    const Index rows = convolution.rows / std::ssize(chunks_);
    const ArrayLayouts arrays(convolution, rows, pass_);
    input_bytes_ = static_cast<Bytes>(arrays.input.get_size());
    output_bytes_ = static_cast<Bytes>(arrays.output.get_size());
    const auto [blocked, scratch] = compile(engine, convolution.shape, arrays, {convolution, rows, Pass::kForward});

    const bool of_filters = pass_ == Pass::kFilterGradient;
    for (std::size_t i = 0; i < chunks_.size(); ++i) {
      Engine::ThreadScratch& scratch_memory = shared.thread_scratch.at(i);
      if (!scratch_memory.stream) scratch_memory.stream = dnnl::stream(engine);
      shared.grow(scratch_memory.scratch, scratch.get_size());
      shared.grow(scratch_memory.filter_gradient, of_filters ? blocked.get_size() : 0);
      chunks_[i] = {{arrays.input, engine, nullptr},
                    {arrays.output, engine, nullptr},
                    {scratch, engine, nullptr},
                    of_filters ? dnnl::memory(blocked, engine, nullptr)
                    : i == 0   ? dnnl::memory(blocked, engine)
                               : chunks_[0].blocked_filters};
    }
    blocked_floats_ = static_cast<Index>(blocked.get_size() / sizeof(float));
    filters_ = {arrays.filters, engine,
                address_of(convolution, convolution.filters, convolution.rounded.filters, Pass::kFilterGradient)};
    reorder_ = of_filters ? dnnl::reorder(chunks_[0].blocked_filters, filters_)
                          : dnnl::reorder(filters_, chunks_[0].blocked_filters);
  }

  void run(Engine& engine, const Convolution& convolution, Cores& cores) {
    const dnnl::memory& blocked = chunks_[0].blocked_filters;
    const bool is_fresh =
        std::exchange(version_, convolution.filters_version) == convolution.filters_version && version_ != 0;
    if (pass_ != Pass::kFilterGradient && !is_fresh)
      engine.thread_scratch[0].execute(reorder_, {{DNNL_ARG_FROM, filters_.get()}, {DNNL_ARG_TO, blocked.get()}});
    cores.for_parts(std::ssize(chunks_), 1, [&](Range part) {
      prepare_for_onednn();
      for (Index chunk = part.first; chunk < part.end(); ++chunk)
        run_chunk(engine, engine.thread_scratch.at(part.first), convolution, chunk);
    });
    if (pass_ != Pass::kFilterGradient) return;
    auto* const total = static_cast<float*>(blocked.get_data_handle());
    for (const Chunk& chunk : std::span(chunks_).subspan(1)) {
      std::transform(total, total + blocked_floats_, static_cast<const float*>(chunk.blocked_filters.get_data_handle()),
                     total, std::plus());
    }
    engine.thread_scratch[0].execute(reorder_, {{DNNL_ARG_FROM, blocked.get()}, {DNNL_ARG_TO, filters_.get()}});
  }

 private:
  struct Chunk {
    dnnl::memory input;
    dnnl::memory output;
    dnnl::memory scratch;
    dnnl::memory blocked_filters;  // the same for all, unless they are its share of their gradient
  };

  // Returns the layouts of the filters and the scratch memory that the primitive wants.
  std::pair<dnnl::memory::desc, dnnl::memory::desc> compile(const dnnl::engine& engine, const ConvolutionShape& shape,
                                                            const ArrayLayouts& own, const ArrayLayouts& of_forward) {
    const dnnl::memory::dims strides = {shape.stride, shape.stride};
    const dnnl::memory::dims padding = {shape.padding, shape.padding};
    const auto direct = dnnl::algorithm::convolution_direct;
    const auto forward = describe_primitive<dnnl::convolution_forward>(
        engine, {}, "", std::tuple(), dnnl::prop_kind::forward_training, direct, of_forward.input,
        of_forward.blocked_filters, of_forward.output, strides, padding, padding);
    if (pass_ == Pass::kForward) {
      primitive_ = dnnl::convolution_forward(forward);
      return {forward.weights_desc(), forward.scratchpad_desc()};
    }
    if (pass_ == Pass::kInputGradient) {
      const auto backward = describe_primitive<dnnl::convolution_backward_data>(engine, {}, "", std::tuple(forward),
                                                                                direct, own.input, own.blocked_filters,
                                                                                own.output, strides, padding, padding);
      primitive_ = dnnl::convolution_backward_data(backward);
      return {backward.weights_desc(), backward.scratchpad_desc()};
    }
    // With a stride and under 8 channels, oneDNN 2.6's AVX2 kernel for 1 x 1 filters writes past its scratch memory.
    const std::string_view unsafe = shape.stride > 1 ? "jit_1x1:avx2" : "";
    const auto backward = describe_primitive<dnnl::convolution_backward_weights>(
        engine, {}, unsafe, std::tuple(forward), direct, own.input, own.blocked_filters, own.output, strides, padding,
        padding);
    primitive_ = dnnl::convolution_backward_weights(backward);
    return {backward.diff_weights_desc(), backward.scratchpad_desc()};
  }

  void run_chunk(const Engine& engine, Engine::ThreadScratch& scratch_memory, const Convolution& convolution,
                 Index number) const {
    const Chunk& chunk = chunks_[number];
    chunk.input.set_data_handle(
        address_of(convolution, convolution.input, convolution.rounded.input, Pass::kInputGradient) +
        number * input_bytes_);
    chunk.output.set_data_handle(
        address_of(convolution, convolution.output, convolution.rounded.output, Pass::kForward) +
        number * output_bytes_);
    chunk.scratch.set_data_handle(scratch_memory.scratch.get_data_handle());
    if (pass_ == Pass::kFilterGradient)
      chunk.blocked_filters.set_data_handle(engine.thread_scratch.at(number).filter_gradient.get_data_handle());
    scratch_memory.execute(
        primitive_,
        {{pass_ == Pass::kInputGradient ? DNNL_ARG_DIFF_SRC : DNNL_ARG_SRC, chunk.input.get()},
         {pass_ == Pass::kFilterGradient ? DNNL_ARG_DIFF_WEIGHTS : DNNL_ARG_WEIGHTS, chunk.blocked_filters.get()},
         {pass_ == Pass::kForward ? DNNL_ARG_DST : DNNL_ARG_DIFF_DST, chunk.output.get()},
         {DNNL_ARG_SCRATCHPAD, chunk.scratch.get()}});
  }

  Pass pass_;
  std::vector<Chunk> chunks_;
  Bytes input_bytes_ = 0;  // of a chunk
  Bytes output_bytes_ = 0;
  Index blocked_floats_ = 0;
  Index version_ = 0;  // of the blocked filters
  dnnl::primitive primitive_;
  dnnl::primitive reorder_;
  dnnl::memory filters_;
};

Index CpuConvolutions::chunks(const ConvolutionShape& shape, Index rows) {
  const Index multiplies = shape.output_positions() * shape.filters * shape.filter_size();
  Index chunks = std::clamp<Index>(rows / divide_up(Cores::kMinMultiplies, multiplies), 1, Cores::kMaxChunks);
  while (rows % chunks != 0 || (chunks > 2 && chunks % 2 != 0 && rows % 2 == 0)) --chunks;
  return chunks;
}

CpuConvolutions::CpuConvolutions() = default;
CpuConvolutions::~CpuConvolutions() = default;

void CpuConvolutions::run(const Convolution& convolution, Cores& cores) try {
  if (has_filter_gradient_tiles(convolution)) {
    filter_gradient_by_tiles(convolution, cores);
    return;
  }
  prepare_for_onednn();
  if (!engine_) engine_ = std::make_unique<Engine>();
  std::unique_ptr<Compiled>& compiled =
      compiled_[{convolution.key(), convolution.filters.data(), convolution.is_rounded()}];
  if (!compiled) compiled = std::make_unique<Compiled>(*engine_, convolution);
  compiled->run(*engine_, convolution, cores);
} catch (const dnnl::error& error) {
  fail("oneDNN refused {}: {} (status {})", convolution.describe(), error.what(), static_cast<int>(error.status));
}

}  // namespace lockstep
