#pragma once

#include "distributed/group.hpp"
#include "nn/policy.hpp"

namespace lockstep {

// Adds every rank's pending samples to the moments. `what` names them for an error, as in "a reward".
void all_reduce_moments(RunningMoments& moments, const Group& world, const char* what);

// Adds what every rank's policy has observed to the normaliser, and uploads it.
void update_observation_normalizer(Policy& policy, Device& device, const Group& world);

}  // namespace lockstep
