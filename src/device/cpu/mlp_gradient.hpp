#pragma once

#include "device/cpu/cpu_device.hpp"

namespace lockstep {

// Takes tiles of rows that stay in cache through the forward pass, the loss and the backward pass.
void add_mlp_gradient(const MlpPpoGradient& kernel, VectorSet set);

}  // namespace lockstep
