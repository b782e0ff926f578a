#pragma once

#include "memory/plan.hpp"
#include "runtime/settings.hpp"

namespace lockstep {

// A line of advice if device.kind is auto and this GPU job would probably be faster on a CPU; otherwise empty.
std::string advise_on_small_job(const Settings& settings, const Plan& plan);

}  // namespace lockstep
