#pragma once

#include <optional>
#include <string>

#include "core/files.hpp"
#include "metrics/metric.hpp"

namespace lockstep {

// Scalars in TensorBoard's format. Each start of a job writes a file of its own, from its first scalars on.
class EventFile final : public MetricSink {
 public:
  // TensorBoard is told to forget what earlier files hold past `step`.
  EventFile(Path folder, Index step) : folder_(std::move(folder)), first_step_(step + 1) {}

  void write(Index step, std::span<const Metric> metrics) override;

 private:
  Path folder_;
  Index first_step_;
  std::optional<File> file_;
};

}  // namespace lockstep
