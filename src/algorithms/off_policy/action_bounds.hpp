#pragma once

#include <string>
#include <vector>

#include "config/reader.hpp"
#include "env/environment.hpp"
#include "nn/policy_description.hpp"

namespace lockstep {

// A deterministic policy's -1 and 1 stand for the bounds of its actions. The first release took the largest float for
// such a bound, and an environment now reports it as none. So its runs get algorithm.action_bounds, which has the low
// and the high of each column as they were declared.

// That KEY=VALUE, or nothing if the policy has no such bound.
std::vector<std::string> action_bounds_overrides(const PolicyDescription& policy);

// The environment's heads with those bounds. Notes a problem unless all are continuous and bounded. `env_spec` may be
// null.
std::vector<ActionSpec> read_bounded_actions(ConfigReader& config, const EnvSpec* env_spec);

}  // namespace lockstep
