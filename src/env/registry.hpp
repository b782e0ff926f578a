#pragma once

#include <functional>
#include <string>

#include "config/reader.hpp"
#include "env/env_context.hpp"
#include "env/environment.hpp"

namespace lockstep {

// Reads the environment's own keys under env.options.
using EnvSpecReader = std::function<std::shared_ptr<const EnvSpec>(ConfigReader&)>;

// Makes an environment that is linked into the program available as an env.id.
void register_env(const std::string& id, EnvSpecReader reader);

struct EnvReadOptions {
  EnvContext& context;
  double stall_timeout_seconds = 0;
  bool examine = true;  // whether a process may be started to learn the environment's spaces
  bool frames = false;  // whether it is to render, which costs some environments time even when they are not asked to
  bool global_state = false;  // likewise, whether one with several agents is to give that
};

// Reads the env section except env.count. Null if `config` has noted a problem that leaves the environment unknown, or
// if it would have had to be examined.
std::shared_ptr<const EnvSpec> read_env_spec(ConfigReader& config, const EnvReadOptions& reading);

}  // namespace lockstep
