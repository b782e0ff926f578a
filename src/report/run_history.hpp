#pragma once

#include <map>
#include <string>
#include <vector>

#include "core/files.hpp"

namespace lockstep {

struct Point {
  double step = 0;
  double value = 0;
};

// What a run folder says of its run, which may still be going.
struct RunHistory {
  static constexpr Bytes kLargestMetrics = kGiB;

  // Throws if the folder holds no run.
  explicit RunHistory(const Path& folder);

  // Empty for a field that the run does not have.
  const std::vector<Point>& series(const std::string& field) const;
  double total(const std::string& field) const;

  std::string name;
  std::string config;
  std::string experiment;  // the settings without the seed
  std::map<std::string, std::vector<Point>> fields;
};

}  // namespace lockstep
