#pragma once

#include "metrics/console.hpp"
#include "runtime/settings.hpp"

namespace lockstep {

// This rank's host, threads, host limit and GPU, chosen with the other ranks of its node. No context is opened.
RankPlacement place_rank(const Group& world, const Group& node, const Settings& settings, Console& console);

}  // namespace lockstep
