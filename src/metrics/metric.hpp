#pragma once

#include <array>
#include <span>
#include <string>

#include "core/types.hpp"

namespace lockstep {

// The seconds in each Phase since the line before.
inline constexpr std::array kPhaseFields = {"collect_s", "learn_s", "evaluate_s", "save_s"};

// Of the fields that env.metrics names.
inline constexpr const char* kInfoPrefix = "info/";

// Of one group of agents.
inline constexpr const char* kGroupPrefix = "group/";
inline std::string group_metric(const std::string& group, const char* name) {
  return kGroupPrefix + group + "/" + name;
}

struct Metric {
  const char* name = "";
  double value = 0;  // NaN where there is none yet
  bool is_count = false;

  static Metric count(const char* name, Index value) { return {name, static_cast<double>(value), true}; }
};

// Where a run's reports go. If write() throws an Error, the job saves and ends with it.
class MetricSink {
 public:
  virtual ~MetricSink() = default;
  virtual void write(Index step, std::span<const Metric> metrics) = 0;
};

}  // namespace lockstep
