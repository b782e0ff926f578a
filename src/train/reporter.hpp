#pragma once

#include <optional>

#include "core/progress.hpp"
#include "metrics/metrics_log.hpp"
#include "runtime/hardware.hpp"
#include "train/components.hpp"

namespace lockstep {

// Turns a run's progress into metrics.jsonl, the progress bar and log lines.
class Reporter {
 public:
  Reporter(const Group& world, const Settings& settings, const Plan& plan, const Counters& counters,
           const Path& metrics, Console& console);

  // Lays the time since the last call on this phase.
  void finish(Phase phase);
  // After each iteration, with the whole job's episodes.
  void count(const EpisodeTotals& episodes);
  // Writes a line of metrics. Every rank calls it.
  void report(const UpdateStats& stats, const std::optional<Evaluation>& evaluation, Bytes resident, DeviceUse device);
  // Prints a line, if one is due.
  void show(const std::optional<Evaluation>& evaluation);
  // Why the metrics could not be written, on the first rank. The job is then to save and end.
  const std::string& write_failure() const { return write_failure_; }

  double steps_per_second() const;
  double seconds() const { return clock_.seconds(); }

 private:
  // Each of the rank that has most.
  struct MemoryFigures {
    Bytes host = 0;
    Bytes device = 0;
    Bytes host_planned = 0;
    Bytes device_planned = 0;
    Bytes device_budget = 0;
  };

  void write_metrics(const UpdateStats& stats, const std::optional<Evaluation>& evaluation);
  std::string status() const;
  std::string memory_status() const;
  double fraction_done() const;

  const Group& world_;
  const Settings& settings_;
  const Counters& counters_;
  Console& console_;
  std::optional<MetricsLog> log_;
  std::string write_failure_;
  Bytes own_budget_;
  MemoryFigures memory_;
  bool warned_of_budget_ = false;

  Stopwatch clock_;
  Stopwatch phase_clock_;
  std::array<double, kPhaseFields.size()> phase_seconds_{};
  Index first_step_;
  EpisodeTotals since_report_;
  double episode_return_;
  double episode_length_;
  double success_rate_;
  Index reported_step_;
  double reported_seconds_ = 0;
  Index logged_step_;
  double logged_seconds_ = 0;
};

}  // namespace lockstep
