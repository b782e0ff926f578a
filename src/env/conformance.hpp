#pragma once

#include <string>
#include <vector>

#include "env/environment.hpp"

namespace lockstep {

struct CheckResult {
  enum class Kind { kPassed, kFailed, kNotOffered };

  std::string rule;
  Kind kind = Kind::kPassed;
  std::string detail = {};
};

// Plays a few slots at random for `steps` steps, several times over, and checks them against the rules of the
// interface.
std::vector<CheckResult> check_conformance(const EnvSpec& env_spec, Index steps);

}  // namespace lockstep
