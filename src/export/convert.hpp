#pragma once

#include <string>
#include <vector>

#include "core/files.hpp"

namespace lockstep {

struct ConvertRequest {
  Path source;  // a run folder, a checkpoint folder, or a .h5, safetensors or npz file
  Path out;
  Path like = {};  // empty for none
  bool force = false;
  std::string group = {};  // of agents; needed only if the checkpoint has several
};

struct Conversion {
  Index step = 0;
  Bytes bytes = 0;
  std::vector<std::string> borrowed;  // from the policy of `like`
};

Conversion convert(const ConvertRequest& request);

}  // namespace lockstep
