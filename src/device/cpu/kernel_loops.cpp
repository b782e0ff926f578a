#include "device/cpu/kernel_loops.hpp"

#include "device/cpu/functor_loop.hpp"

namespace lockstep {

namespace {

constexpr Index kFewElements = 1024;    // less than is worth a change of the processor's mode
constexpr Index kMinElements = 65'536;  // for a thread

using Loop = void (*)(const Kernel&, VectorSet, Range, Range);

template <class Functor>
void loop_of(const Kernel& kernel, VectorSet set, Range rows, Range columns) {
  loop_over(*std::get_if<Functor>(&kernel), set, rows, columns);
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
