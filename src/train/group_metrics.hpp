#pragma once

#include <deque>
#include <string>
#include <vector>

#include "metrics/metric.hpp"

namespace lockstep {

// The metrics of several groups' learners: each under its group's name, and their mean under its own.
class GroupMetrics {
 public:
  void clear();
  // Every iteration adds the same metrics in the same order, so only the first allocates.
  void add(const std::string& group, std::span<const Metric> metrics);
  std::span<const Metric> all();

 private:
  std::deque<std::string> names_;
  std::vector<Metric> own_;  // as the learners named them
  std::vector<Metric> all_;
};

}  // namespace lockstep
