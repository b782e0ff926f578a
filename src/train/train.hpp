#pragma once

#include "runtime/read_settings.hpp"
#include "train/trainer.hpp"

namespace lockstep {

// Assembles a run from its config and trains it. Every rank calls it.
TrainResult train(const Group& world, const TrainRequest& request, const StopToken& stop);

}  // namespace lockstep
