#pragma once

#include <span>
#include <string>

#include "core/files.hpp"
#include "metrics/event_file.hpp"
#include "metrics/metric.hpp"

namespace lockstep {

// metrics.jsonl: one JSON object a line. The same numbers go to a TensorBoard file beside it.
class MetricsLog {
 public:
  // Moves lines past `step`, which a killed job wrote after its last checkpoint, to metrics-replaced.jsonl.
  MetricsLog(const Path& path, Index step);

  // What the last line kept says, so that the clock runs on across restarts.
  double earlier_seconds() const { return earlier_seconds_; }

  void begin_line(Index step);
  void add(const char* name, Index value);
  void add(const char* name, double value);  // null if not finite
  void add(std::span<const Metric> metrics);
  void end_line();

 private:
  File file_;
  EventFile events_;
  Index step_ = 0;
  std::string line_;
  double earlier_seconds_ = 0;
};

}  // namespace lockstep
