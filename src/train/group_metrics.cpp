#include "train/group_metrics.hpp"

#include <algorithm>
#include <cmath>

namespace lockstep {

void GroupMetrics::clear() {
  own_.clear();
  all_.clear();
}

void GroupMetrics::add(const std::string& group, std::span<const Metric> metrics) {
  for (const Metric& metric : metrics) {
    if (names_.size() == own_.size()) names_.push_back(group_metric(group, metric.name));
    own_.push_back(metric);
  }
}

std::span<const Metric> GroupMetrics::all() {
  for (const Metric& first : own_) {
    const auto has_name = [&](const Metric& metric) { return std::string_view(metric.name) == first.name; };
    if (std::ranges::any_of(all_, has_name)) continue;
    double sum = 0;
    double count = 0;
    for (const Metric& metric : own_) {
      if (!has_name(metric) || std::isnan(metric.value)) continue;  // a group without samples has no loss
      sum += metric.value;
      ++count;
    }
    all_.push_back({first.name, sum / count});
  }
  for (std::size_t i = 0; i < own_.size(); ++i) all_.push_back({names_[i].c_str(), own_[i].value});
  return all_;
}

}  // namespace lockstep
