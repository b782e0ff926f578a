#pragma once

#include "device/cpu/cpu_device.hpp"
#include "device/cpu/gemm_view.hpp"

namespace lockstep {

// For the products of which a library would spend much on copying the operands.
void multiply_by_tiles(const GemmView& view, VectorSet set);

}  // namespace lockstep
