#pragma once

#include <array>

namespace lockstep {

// The seconds in each Phase since the line before.
inline constexpr std::array kPhaseFields = {"collect_s", "learn_s", "evaluate_s", "save_s"};

struct Metric {
  const char* name = "";
  double value = 0;
};

}  // namespace lockstep
