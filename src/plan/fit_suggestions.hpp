#pragma once

#include "plan/plan_report.hpp"
#include "runtime/settings.hpp"

namespace lockstep {

FitSuggestions find_fit_suggestions(const Settings& settings, const Plan& refused);

}  // namespace lockstep
