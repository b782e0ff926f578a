#pragma once

#include "runtime/hardware.hpp"

namespace lockstep {

// Opens and connects a training job's devices, plans with what their libraries take, and chooses the GPU's methods.
// Throws on every rank if the job does not fit. `earlier` has the limits of a run that is being resumed.
Plan start_hardware(const Group& world, const Settings& settings, Hardware& hardware, WorkspaceLimits earlier = {0, 0});

}  // namespace lockstep
