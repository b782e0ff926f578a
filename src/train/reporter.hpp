#pragma once

#include <optional>

#include "core/progress.hpp"
#include "runtime/hardware.hpp"
#include "train/components.hpp"

namespace lockstep {

// Turns a run's progress into metrics for its sinks, a progress bar and log lines.
class Reporter {
 public:
  Reporter(const Group& world, Console& console, const Plan& plan, const Counters& counters, const Settings& settings);

  void add_sink(std::unique_ptr<MetricSink> sink) { sinks_.push_back(std::move(sink)); }
  // That file and a TensorBoard file beside it, on the first rank. Every rank calls it.
  void add_file_sinks(const Path& metrics_path);

  // Counts the time since the last call towards this phase.
  void finish(Phase phase);
  // After each iteration, with the whole job's episodes.
  void add_episodes(const EpisodeTotals& episodes);
  // For the rank's sums of env.metrics and of its groups' returns since the last report.
  std::span<InfoTotal> info_totals() { return info_totals_; }
  // Writes to the sinks. Every rank calls it.
  void report(std::span<const Metric> of_learner, const std::optional<Evaluation>& evaluation, Bytes resident,
              DeviceUse device);
  // Prints a line, if one is due.
  void show(const std::optional<Evaluation>& evaluation);
  // Why the metrics could not be written, on the first rank. The job is then to save and end.
  const std::string& write_failure() const { return write_failure_; }

  void warn_of_missing_info() const;
  // The lines that end a finished run. `replay_warmup` is that key's value, if it has one.
  std::string summarize(const std::optional<Evaluation>& last, const std::optional<std::string>& replay_warmup) const;

 private:
  // Each of the rank that has most.
  struct MemoryFigures {
    Bytes host = 0;
    Bytes device = 0;
    Bytes host_planned = 0;
    Bytes device_planned = 0;
    Bytes device_budget = 0;
  };

  std::vector<Metric> gather_metrics(std::span<const Metric> of_learner, const std::optional<Evaluation>& evaluation);
  void add_agent_scores(const Evaluation& evaluation, std::vector<Metric>& metrics);
  void add_info_metrics(std::vector<Metric>& metrics);
  double steps_per_second() const;
  std::string status() const;
  std::string memory_status() const;
  double fraction_done() const;

  const Group& world_;
  Console& console_;
  const Counters& counters_;
  Index total_steps_;
  bool reports_success_;
  std::vector<std::string> info_names_;
  std::deque<std::string> score_names_;
  std::vector<InfoTotal> info_totals_;
  std::vector<double> info_means_;
  std::vector<std::unique_ptr<MetricSink>> sinks_;
  double earlier_seconds_ = 0;  // of the jobs before this one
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
