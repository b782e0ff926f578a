#pragma once

#include "plan/planner.hpp"

namespace lockstep {

FitSuggestions find_fit_suggestions(const Planner& planner, const Settings& settings, const Plan& refused);

}  // namespace lockstep
