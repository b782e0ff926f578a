#pragma once

#include <memory>

#include "env/env_context.hpp"
#include "env/environment.hpp"
#include "env/python/python_settings.hpp"

namespace lockstep {

// Throws if the environment cannot be made, or has a space that Lockstep cannot use.
std::shared_ptr<const EnvSpec> make_python_spec(const PythonSettings& settings, EnvContext& context);

}  // namespace lockstep
