#pragma once

#include "device/cpu/cores.hpp"
#include "device/device.hpp"

namespace lockstep {

// The passes of a convolution that skip the zeros of a rectified input, or of the gradient at a rectified output. Each
// sum is made by one thread in one order, however many threads there are.
bool suits_sparse(const Convolution& convolution);
Fused convolve_sparse(const Convolution& convolution, Cores& cores);

}  // namespace lockstep
