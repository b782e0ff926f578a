#pragma once

#include "nn/policy_description.hpp"
#include "runtime/settings.hpp"

namespace lockstep {

// Plays the first evaluation episode again, on the CPU, into a GIF. An environment that cannot render is shown by its
// first image observation, if it has one.
void write_video(const Settings& settings, const std::vector<StoredPolicy>& policies, const Path& out);

}  // namespace lockstep
