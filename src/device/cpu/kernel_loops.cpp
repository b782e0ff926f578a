#include "device/cpu/kernel_loops.hpp"

#include "device/cpu/functor_loop.hpp"
#include "device/cpu/tile_sampling.hpp"

namespace lockstep {

namespace {

constexpr Index kFewElements = 1024;    // less than is worth a change of the processor's mode
constexpr Index kMinElements = 65'536;  // for a thread

using Loop = void (*)(const Kernel&, VectorSet, Range, Range);

template <class Functor>
void loop_of(const Kernel& kernel, VectorSet set, Range rows, Range columns) {
  loop_over(*std::get_if<Functor>(&kernel), set, rows, columns);
}

// With an image's record looked up once, the usual stack of four frames vectorises.
void load_stacks(const LoadImages functor, Range rows, Range columns) {
  constexpr Index kFrames = 4;
  for (Index row = rows.first; row < rows.end(); ++row) {
    const std::uint8_t* __restrict frames =
        functor.records[row].from(functor.entry_offset).as<const std::uint8_t>().data();
    float* __restrict input = functor.input.data() + row * functor.positions * kFrames;
    for (Index position = columns.first; position < columns.end(); ++position) {
      for (Index frame = 0; frame < kFrames; ++frame)
        input[position * kFrames + frame] =
            static_cast<float>(frames[frame * functor.positions + position]) * functor.scale;
    }
  }
}

template <>
void loop_of<LoadImages>(const Kernel& kernel, VectorSet set, Range rows, Range columns) {
  const auto& functor = std::get<LoadImages>(kernel);
  if (functor.type == DType::kUInt8 && functor.channels == 4 && functor.interleaved == 1) {
    visit_target(set, [&]<class Target>(Target) { Target::run([&] { load_stacks(functor, rows, columns); }); });
  } else {
    loop_over(functor, set, rows, columns);
  }
}

template <>
void loop_of<ChooseActions>(const Kernel& kernel, VectorSet set, Range rows, Range columns) {
  const auto& functor = std::get<ChooseActions>(kernel);
  if (!TileSampling<1>::suits(functor)) {
    loop_over(functor, set, rows, columns);
    return;
  }
  visit_target(set, [&]<class Target>(Target) {
    Target::run([&] {
      for (Index first = rows.first; first < rows.end(); first += Target::kLanes)
        TileSampling<Target::kLanes>(functor, {first, std::min<Index>(Target::kLanes, rows.end() - first)}).run();
    });
  });
}

// A CPU's layers use this kernel only to round one matrix to bf16.
template <>
void loop_of<CopyTensors>(const Kernel& kernel, VectorSet set, Range rows, Range columns) {
  const auto& functor = std::get<CopyTensors>(kernel);
  const TensorCopy& copy = functor.copies[0];
  if (functor.count != 1 || !copy.target.empty() || copy.outer != 1 || copy.terms != 1) {
    loop_over(functor, set, rows, columns);
    return;
  }
  const auto round = [copy](Index row, Index column) {
    copy.rounded[row * copy.target_stride + column] = Bf16::nearest(copy.source[row * copy.source_stride + column]);
  };
  loop_over(round, set, rows, columns);
}

}  // namespace

void run_kernel(const Kernel& kernel, VectorSet set, Cores& cores) {
  Extent extent;
  Loop run = nullptr;
  std::visit(
      [&]<class Functor>(const Functor& functor) {
        extent = functor.extent();
        run = loop_of<Functor>;
      },
      kernel);
  const Range rows{0, extent.rows};
  const Range columns{0, extent.columns};
  if (extent.rows * extent.columns <= kFewElements) {
    run(kernel, set, rows, columns);
    return;
  }
  if (extent.rows == 1) {
    cores.for_parts(extent.columns, kMinElements, [&](Range part) { run(kernel, set, rows, part); });
    return;
  }
  cores.for_parts(extent.rows, divide_up(kMinElements, extent.columns),
                  [&](Range part) { run(kernel, set, part, columns); });
}

}  // namespace lockstep
