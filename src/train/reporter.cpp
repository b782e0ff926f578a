#include "train/reporter.hpp"

#include <algorithm>
#include <cmath>

#include "core/text.hpp"
#include "core/units.hpp"
#include "metrics/event_file.hpp"
#include "metrics/metrics_log.hpp"

namespace lockstep {

namespace {

std::string describe(const Evaluation& evaluation) {
  const std::string cut =
      fmt::format(" ({} of {} episodes cut at eval.max_steps)", evaluation.cut_episodes, evaluation.episodes);
  const AgentScore all = evaluation.against_opponents();
  const std::string games =
      fmt::format("won {:.1f}%  lost {:.1f}%  ", 100 * all.share(all.wins), 100 * all.share(all.losses));
  return fmt::format("eval {} +- {}{}  {}{}", format_return(evaluation.mean_return),
                     format_return(evaluation.std_return), evaluation.cut_episodes > 0 ? cut : "",
                     evaluation.success_rate ? fmt::format("success {:.2f}  ", *evaluation.success_rate) : "",
                     evaluation.teams.empty() ? "" : games);
}

}  // namespace

Reporter::Reporter(const Group& world, Console& console, const Plan& plan, const Counters& counters,
                   const Settings& settings)
    : world_(world),
      console_(console),
      counters_(counters),
      total_steps_(settings.total_steps),
      reports_success_(settings.env_spec->reports_success()),
      own_budget_(plan.ranks[world.rank()].device_budget),
      first_step_(counters.step),
      episode_return_(NAN),
      episode_length_(NAN),
      success_rate_(NAN),
      reported_step_(counters.step),
      logged_step_(counters.step) {
  for (const std::string& key : settings.env_spec->info_keys()) info_names_.push_back(kInfoPrefix + key);
  for (const AgentGroup& group : settings.agents.groups) {
    if (settings.agents.trains_groups()) info_names_.push_back(group_metric(group.name, "episode_return"));
  }
  info_totals_.resize(info_names_.size());
  info_means_.resize(info_names_.size(), NAN);
  for (const RankPlan& rank : plan.ranks) {
    memory_.host_planned = std::max(memory_.host_planned, rank.host_bytes);
    memory_.device_planned = std::max(memory_.device_planned, rank.device_bytes);
    memory_.device_budget = std::max(memory_.device_budget, rank.device_budget);
  }
}

void Reporter::add_file_sinks(const Path& metrics_path) {
  world_.run_or_fail_all([&] {
    if (!world_.is_first()) return;
    auto log = std::make_unique<MetricsLog>(metrics_path, counters_.step);
    earlier_seconds_ = log->earlier_seconds();
    add_sink(std::move(log));
    add_sink(std::make_unique<EventFile>(metrics_path.parent_path(), counters_.step));
  });
}

double Reporter::fraction_done() const {
  return static_cast<double>(counters_.step) / static_cast<double>(total_steps_);
}

double Reporter::steps_per_second() const {
  return static_cast<double>(counters_.step - first_step_) / clock_.seconds();
}

void Reporter::finish(Phase phase) {
  phase_seconds_.at(static_cast<std::size_t>(phase)) += phase_clock_.seconds();
  phase_clock_.restart();
}

void Reporter::add_episodes(const EpisodeTotals& episodes) {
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

void Reporter::report(std::span<const Metric> of_learner, const std::optional<Evaluation>& evaluation, Bytes resident,
                      DeviceUse device) {
  std::array maxima = {static_cast<double>(resident), static_cast<double>(device.bytes),
                       static_cast<double>(device.counted_by_driver ? device.bytes - own_budget_ : 0)};
  world_.all_reduce_max(maxima);
  const auto [host_bytes, device_bytes, over_budget] = maxima;
  memory_.host = static_cast<Bytes>(host_bytes);
  memory_.device = static_cast<Bytes>(device_bytes);
  if (over_budget > 0 && !std::exchange(warned_of_budget_, true))
    console_.warn(
        fmt::format("a rank has grown {} past its GPU budget", format_bytes(static_cast<Bytes>(over_budget))));
  const std::vector<Metric> metrics = gather_metrics(of_learner, evaluation);
  try {
    if (write_failure_.empty()) {
      for (const std::unique_ptr<MetricSink>& sink : sinks_) sink->write(counters_.step, metrics);
    }
  } catch (const Error& error) {
    write_failure_ = error.what();
  }
  show(evaluation);
  since_report_ = {};
}

std::vector<Metric> Reporter::gather_metrics(std::span<const Metric> of_learner,
                                             const std::optional<Evaluation>& evaluation) {
  const double now = clock_.seconds();
  const Index steps = counters_.step - std::exchange(reported_step_, counters_.step);
  const double seconds = now - std::exchange(reported_seconds_, now);
  std::vector<Metric> metrics = {
      Metric::count("updates", counters_.updates), Metric::count("episodes", counters_.episodes),
      {"elapsed_s", earlier_seconds_ + now},       {"steps_per_s", static_cast<double>(steps) / seconds},
      {"episode_return", episode_return_},         {"episode_length", episode_length_}};
  if (reports_success_) metrics.push_back({"success_rate", success_rate_});
  metrics.insert(metrics.end(), of_learner.begin(), of_learner.end());
  add_info_metrics(metrics);
  if (evaluation) {
    metrics.push_back({"eval_return", evaluation->mean_return});
    metrics.push_back({"eval_return_std", evaluation->std_return});
    if (evaluation->cut_episodes > 0) metrics.push_back(Metric::count("eval_cut_episodes", evaluation->cut_episodes));
    if (evaluation->success_rate) metrics.push_back({"eval_success_rate", *evaluation->success_rate});
    add_agent_scores(*evaluation, metrics);
  }
  for (std::size_t phase = 0; phase < kPhaseFields.size(); ++phase)
    metrics.push_back({kPhaseFields.at(phase), std::exchange(phase_seconds_.at(phase), 0)});
  metrics.insert(
      metrics.end(),
      {Metric::count("host_bytes", memory_.host), Metric::count("host_planned_bytes", memory_.host_planned),
       Metric::count("device_bytes", memory_.device), Metric::count("device_planned_bytes", memory_.device_planned),
       Metric::count("device_budget_bytes", memory_.device_budget)});
  return metrics;
}

void Reporter::add_agent_scores(const Evaluation& evaluation, std::vector<Metric>& metrics) {
  score_names_.clear();
  for (const AgentScore& group : evaluation.groups)
    metrics.push_back({score_names_.emplace_back(group_metric(group.name, "eval_return")).c_str(), group.mean_return});
  if (evaluation.teams.empty()) return;
  const AgentScore all = evaluation.against_opponents();
  metrics.insert(metrics.end(), {{"eval_win_rate", all.share(all.wins)}, {"eval_loss_rate", all.share(all.losses)}});
}

// As for returns, the last figure stands until there is a new one.
void Reporter::add_info_metrics(std::vector<Metric>& metrics) {
  if (info_names_.empty()) return;
  world_.all_reduce_sum(as_doubles(std::span(info_totals_)));
  for (std::size_t i = 0; i < info_names_.size(); ++i) {
    const InfoTotal total = std::exchange(info_totals_[i], {});
    if (total.count > 0) info_means_[i] = total.sum / total.count;
    metrics.push_back({info_names_[i].c_str(), info_means_[i]});
  }
}

void Reporter::warn_of_missing_info() const {
  for (std::size_t i = 0; i < info_names_.size(); ++i) {
    if (!std::isnan(info_means_[i]) || !info_names_[i].starts_with(kInfoPrefix)) continue;
    console_.warn(
        fmt::format("env.metrics: no step gave a number for {}; check the key's spelling", printable(info_names_[i])));
  }
}

std::string Reporter::summarize(const std::optional<Evaluation>& last,
                                const std::optional<std::string>& replay_warmup) const {
  const std::string step = format_count(counters_.step);
  std::string summary = fmt::format("Trained to step {} in {:.1f} s ({} steps/s).\n", step, clock_.seconds(),
                                    format_count(std::llround(steps_per_second())));
  if (counters_.updates == 0) {
    std::string cause = "algorithm.target_kl stopped every one; raise it";
    if (replay_warmup) {
      cause = fmt::format(
          "the replay never held enough to draw from (replay.warmup is {}); raise total_steps or lower that",
          *replay_warmup);
    }
    summary = fmt::format("Ended at step {} with no update, so nothing was learned: {}.\n", step, cause);
  }
  if (!last) return summary;
  const std::string cut =
      last->cut_episodes > 0 ? fmt::format(", {} of them cut at eval.max_steps", last->cut_episodes) : "";
  return summary + fmt::format("Evaluation return {} over {}{}; the best was {} at step {}.\n",
                               format_return(last->mean_return), counted(last->episodes, "episode"), cut,
                               format_return(counters_.best_return), format_count(counters_.best_step));
}

// A log file gets a line for each evaluation, each tenth of the run and each half minute.
void Reporter::show(const std::optional<Evaluation>& evaluation) {
  const bool line_is_due =
      counters_.step - logged_step_ >= total_steps_ / 10 || clock_.seconds() - logged_seconds_ > 30;
  if (!evaluation && (console_.is_terminal() || !line_is_due)) return;
  logged_step_ = counters_.step;
  logged_seconds_ = clock_.seconds();
  const bool has_trained = counters_.step > first_step_;
  console_.say(fmt::format("step {}  {}{}{}", format_count(counters_.step), evaluation ? describe(*evaluation) : "",
                           console_.is_terminal() || !has_trained ? "" : status() + "  ",
                           has_trained ? memory_status() : ""));
}

std::string Reporter::status() const {
  const double left = static_cast<double>(total_steps_ - counters_.step) / steps_per_second();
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
