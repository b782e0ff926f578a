#pragma once

#include "device/cpu/cores.hpp"
#include "device/device.hpp"

namespace lockstep {

// A convolution's gradient by its filters, in register tiles straight from the images. With AVX2 that is a quarter
// faster than oneDNN 2.6. Each sum is made by one thread in one order, however many threads there are.
bool has_filter_gradient_tiles(const Convolution& convolution);
void filter_gradient_by_tiles(const Convolution& convolution, Cores& cores);

}  // namespace lockstep
