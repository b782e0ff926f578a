#pragma once

#include "runtime/settings.hpp"

namespace lockstep {

// What Lockstep has made of a config's environment: how the network takes each observation entry, how actions are
// scaled, the environment's own notes, and the layers with their parameter count. A line each.
std::string summarize_model(const Settings& settings);

}  // namespace lockstep
