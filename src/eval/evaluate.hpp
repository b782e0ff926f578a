#pragma once

#include <optional>
#include <string>
#include <vector>

#include "eval/evaluator.hpp"

namespace lockstep {

struct EvalRequest {
  Path checkpoint;
  std::vector<std::string> overrides;
  std::optional<Index> episodes;
  // Each is empty for none.
  Path partner = {};
  Path video = {};
};

struct EvalResult {
  Index step = 0;
  Evaluation evaluation;
};

// Plays a checkpoint's policy in the environment that it was trained in. Every rank calls it.
EvalResult evaluate(const Group& world, const EvalRequest& request);

}  // namespace lockstep
