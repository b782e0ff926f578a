#pragma once

#include "config/reader.hpp"
#include "env/env_context.hpp"
#include "env/environment.hpp"

namespace lockstep {

bool names_plugin(const ConfigReader& config);

// Reads env.id and env.options. Null if the plugin is not to be opened, or with the problem noted in `config`.
std::shared_ptr<const EnvSpec> read_plugin_spec(ConfigReader& config, bool open, const EnvContext& context);

}  // namespace lockstep
