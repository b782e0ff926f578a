#include "train/reporter.hpp"

#include <algorithm>
#include <cmath>

#include "core/text.hpp"
#include "core/units.hpp"

namespace lockstep {

namespace {

std::string describe(const Evaluation& evaluation) {
  const std::string cut =
      fmt::format(" ({} of {} episodes cut at eval.max_steps)", evaluation.cut_episodes, evaluation.episodes);
  return fmt::format("eval {} +- {}{}  {}", format_return(evaluation.mean_return), format_return(evaluation.std_return),
                     evaluation.cut_episodes > 0 ? cut : "",
                     evaluation.success_rate ? fmt::format("success {:.2f}  ", *evaluation.success_rate) : "");
}

}  // namespace

Reporter::Reporter(const Group& world, const Settings& settings, const Plan& plan, const Counters& counters,
                   const Path& metrics, Console& console)
    : world_(world),
      settings_(settings),
      counters_(counters),
      console_(console),
      own_budget_(plan.ranks[world.rank()].device_budget),
      first_step_(counters.step),
      episode_return_(NAN),
      episode_length_(NAN),
      success_rate_(NAN),
      reported_step_(counters.step),
      logged_step_(counters.step) {
  for (const RankPlan& rank : plan.ranks) {
    memory_.host_planned = std::max(memory_.host_planned, rank.host_bytes);
    memory_.device_planned = std::max(memory_.device_planned, rank.device_bytes);
    memory_.device_budget = std::max(memory_.device_budget, rank.device_budget);
  }
  world.run_or_fail_all([&] {
    if (world.is_first()) log_.emplace(metrics, counters.step);
  });
}

double Reporter::fraction_done() const {
  return static_cast<double>(counters_.step) / static_cast<double>(settings_.total_steps);
}

double Reporter::steps_per_second() const {
  return static_cast<double>(counters_.step - first_step_) / clock_.seconds();
}

void Reporter::finish(Phase phase) {
  phase_seconds_.at(static_cast<std::size_t>(phase)) += phase_clock_.seconds();
  phase_clock_.restart();
}

void Reporter::count(const EpisodeTotals& episodes) {
  since_report_.count += episodes.count;
  since_report_.returns += episodes.returns;
  since_report_.lengths += episodes.lengths;
  since_report_.successes += episodes.successes;
  if (since_report_.count > 0) {  // otherwise the last figures stand
    episode_return_ = since_report_.returns / since_report_.count;
    episode_length_ = since_report_.lengths / since_report_.count;
    success_rate_ = since_report_.successes / since_report_.count;
  }
  if (console_.bar_is_due()) console_.draw_bar(fraction_done(), status());
}

void Reporter::report(const UpdateStats& stats, const std::optional<Evaluation>& evaluation, Bytes resident,
                      DeviceUse device) {
  std::array maximum = {static_cast<double>(resident), static_cast<double>(device.bytes),
                        static_cast<double>(device.counted_by_driver ? device.bytes - own_budget_ : 0)};
  world_.all_reduce_max(maximum);
  memory_.host = static_cast<Bytes>(maximum[0]);
  memory_.device = static_cast<Bytes>(maximum[1]);
  if (maximum[2] > 0 && !std::exchange(warned_of_budget_, true)) {
    console_.warn(fmt::format("a rank has grown {} past its GPU budget", format_bytes(static_cast<Bytes>(maximum[2]))));
  }
  try {
    if (log_ && write_failure_.empty()) write_metrics(stats, evaluation);
  } catch (const Error& error) {
    write_failure_ = error.what();
  }
  show(evaluation);
  since_report_ = {};
}

void Reporter::write_metrics(const UpdateStats& stats, const std::optional<Evaluation>& evaluation) {
  const double now = clock_.seconds();
  MetricsLog& log = log_.value();
  log.begin_line(counters_.step);
  log.add("updates", counters_.updates);
  log.add("episodes", counters_.episodes);
  log.add("elapsed_s", log.earlier_seconds() + now);
  log.add("steps_per_s", static_cast<double>(counters_.step - reported_step_) / (now - reported_seconds_));
  log.add("episode_return", episode_return_);
  log.add("episode_length", episode_length_);
  if (settings_.env_spec->reports_success()) log.add("success_rate", success_rate_);
  log.add(stats.metrics);
  if (evaluation) {
    log.add("eval_return", evaluation->mean_return);
    log.add("eval_return_std", evaluation->std_return);
    if (evaluation->cut_episodes > 0) log.add("eval_cut_episodes", evaluation->cut_episodes);
    if (evaluation->success_rate) log.add("eval_success_rate", *evaluation->success_rate);
  }
  for (std::size_t phase = 0; phase < kPhaseFields.size(); ++phase)
    log.add(kPhaseFields.at(phase), std::exchange(phase_seconds_.at(phase), 0));
  log.add("host_bytes", memory_.host);
  log.add("host_planned_bytes", memory_.host_planned);
  log.add("device_bytes", memory_.device);
  log.add("device_planned_bytes", memory_.device_planned);
  log.add("device_budget_bytes", memory_.device_budget);
  log.end_line();
  reported_step_ = counters_.step;
  reported_seconds_ = now;
}

// A log file gets a line for each evaluation, each tenth of the run and each half minute.
void Reporter::show(const std::optional<Evaluation>& evaluation) {
  const bool line_is_due =
      counters_.step - logged_step_ >= settings_.total_steps / 10 || clock_.seconds() - logged_seconds_ > 30;
  if (!evaluation && (console_.is_terminal() || !line_is_due)) return;
  logged_step_ = counters_.step;
  logged_seconds_ = clock_.seconds();
  const bool has_trained = counters_.step > first_step_;
  console_.say(fmt::format("step {}  {}{}{}", format_count(counters_.step), evaluation ? describe(*evaluation) : "",
                           console_.is_terminal() || !has_trained ? "" : status() + "  ",
                           has_trained ? memory_status() : ""));
}

std::string Reporter::status() const {
  const double left = static_cast<double>(settings_.total_steps - counters_.step) / steps_per_second();
  return fmt::format("return {}  {} steps/s  {} left",
                     std::isnan(episode_return_) ? "-" : format_return(episode_return_),
                     format_count(std::llround(steps_per_second())), format_clock(left));
}

std::string Reporter::memory_status() const {
  std::string text = fmt::format("host {} (plan {})", format_bytes(memory_.host), format_bytes(memory_.host_planned));
  if (memory_.device_planned == 0) return text;
  return fmt::format("{}  GPU {} (plan {})", text, format_bytes(memory_.device), format_bytes(memory_.device_planned));
}

}  // namespace lockstep
