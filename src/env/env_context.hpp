#pragma once

#include <lockstep/environment.h>

#include <map>
#include <string>

namespace lockstep {

// What one job knows of environments beside its config. No two jobs share one, since a module may be edited between.
struct EnvContext {
  // What the path kCallersPlugin stands for: an environment that is linked into the calling program.
  const lockstep_plugin* callers_plugin = nullptr;
  // What a trial worker found of each Python environment, as JSON, by the settings that made it.
  std::map<std::string, std::string> probed = {};
};

}  // namespace lockstep
