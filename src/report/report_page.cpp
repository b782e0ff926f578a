#include "report/report_page.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <set>

#include "core/text.hpp"
#include "metrics/metric.hpp"
#include "report/chart.hpp"
#include "report/experiments.hpp"

namespace lockstep {
namespace {

constexpr std::string_view kHead = R"(<html lang="en"><meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<meta name="viewport" content="width=device-width, initial-scale=1"><title>Lockstep report</title>
<style>
:root { color-scheme: light dark; --faint: #8883; --soft: #777 }
body { font: 15px/1.45 system-ui, sans-serif; max-width: 1320px; margin: 2em auto; padding: 0 1em }
h2 { margin: 1.6em 0 .2em } h2 + p { margin: 0 0 .8em; color: var(--soft) }
.charts { display: grid; grid-template-columns: repeat(auto-fill, minmax(min(360px, 100%), 1fr)); gap: 1em }
figure { margin: 0 } figcaption { font-weight: 600 }
text { fill: var(--soft); font-size: 11px } .grid { stroke: var(--faint) }
polyline { fill: none; stroke: currentColor; stroke-width: 1.8; stroke-linejoin: round }
polygon { fill: currentColor; opacity: .18 } circle { fill: currentColor }
.planned polyline { stroke-dasharray: 6 4 } .budget polyline { stroke-dasharray: 1 4 }
.wide { overflow-x: auto } table { border-collapse: collapse; width: 100% }
th, td { padding: .3em .7em; text-align: right; border-bottom: 1px solid var(--faint) }
th { white-space: nowrap } th:first-child, td:first-child { text-align: left; overflow-wrap: anywhere; min-width: 10em }
i { display: inline-block; height: .8em; width: .8em; background: currentColor; margin-right: .4em }
.bar { width: 50% } .bar i { height: 1em; margin: 0; vertical-align: middle }
pre { overflow-x: auto; padding: 1em; background: var(--faint) } summary { overflow-wrap: anywhere }
.c0 { color: #0072b2 } .c1 { color: #d55e00 } .c2 { color: #009e73 } .c3 { color: #cc79a7 }
.c4 { color: #e69f00 } .c5 { color: #56b4e9 } .c6 { color: #8c6d31 } .c7 { color: #888 }
</style>
<h1>Lockstep report</h1>
)";
constexpr std::size_t kColours = 8;

struct Line {
  const char* field;
  const char* classes = "";
  double unit = 1;
};

class Page {
 public:
  explicit Page(const std::vector<RunHistory>& runs) : groups_(group_runs(runs)) {}

  std::string html() const {
    constexpr double kPerMiB = 1.0 / kMiB;
    return fmt::format("{}{}", kReportOpening, kHead) + experiments() +
           section("Returns",
                   "Against environment steps. A line is the mean over seeds, and its band runs from the least to the "
                   "most.",
                   plot("Training return", {{"episode_return"}}) + plot("Evaluation return", {{"eval_return"}}) +
                       plot("Episode length", {{"episode_length"}}) +
                       plot("Evaluation success rate", {{"eval_success_rate"}}, true) +
                       plot("Wins against the opponent", {{"eval_win_rate"}}, true) +
                       plot("Losses against the opponent", {{"eval_loss_rate"}}, true)) +
           section("Groups", "The mean return of each group's agents.", plots_of(kGroupPrefix, "_return")) +
           section("Losses", "Means over an iteration's updates.",
                   plot("Policy loss", {{"policy_loss"}}) + plot("Value loss", {{"value_loss"}}) +
                       plot("Label loss", {{"label_loss"}}) + plot("Entropy", {{"entropy"}}) +
                       plot("KL estimate", {{"approx_kl"}}, true) + plot("Mean Q", {{"mean_q"}}) +
                       plot("Gradient norm", {{"gradient_norm"}}, true) +
                       plot("Explained variance", {{"explained_variance"}}) +
                       plot("Action deviation", {{"action_std"}}, true) + plot("Temperature", {{"temperature"}}, true) +
                       plot("Epsilon", {{"epsilon"}}, true) + plot("Learning rate", {{"learning_rate"}}, true)) +
           section("Environment", "Means of the info keys that env.metrics names.", plots_of(kInfoPrefix, "")) +
           section("Speed and memory",
                   "Memory is that of the rank that has most. The plan is dashed, and the budget dotted.",
                   plot("Steps a second", {{"steps_per_s"}}, true) +
                       plot("Host memory, MiB",
                            {{"host_bytes", "", kPerMiB}, {"host_planned_bytes", "planned", kPerMiB}}, true) +
                       (uses_gpus() ? plot("GPU memory, MiB",
                                           {{"device_bytes", "", kPerMiB},
                                            {"device_planned_bytes", "planned", kPerMiB},
                                            {"device_budget_bytes", "budget", kPerMiB}},
                                           true)
                                    : "")) +
           summary() + phases() + configs() + "</html>\n";
  }

 private:
  static std::string section(const char* title, const char* note, const std::string& charts) {
    return charts.empty()
               ? ""
               : fmt::format("<h2>{}</h2><p>{}</p>\n<div class=\"charts\">\n{}</div>\n", title, note, charts);
  }

  template <class Write>
  std::string for_runs(Write write) const {
    std::string html;
    for (std::size_t group = 0; group < groups_.size(); ++group) {
      for (const RunHistory* run : groups_[group].runs)
        html += write(*run, fmt::format("<i class=\"c{}\"></i>{}", group % kColours, html_text(run->name)));
    }
    return html;
  }

  std::string plots_of(const char* prefix, const char* suffix) const {
    std::set<std::string> fields;
    for (const Experiment& experiment : groups_) {
      for (const auto& [field, points] : experiment.runs.front()->fields) {
        if (field.starts_with(prefix) && field.ends_with(suffix)) fields.insert(field);
      }
    }
    std::string charts;
    for (const std::string& field : fields) charts += plot(field.c_str(), {{field.c_str()}});
    return charts;
  }

  bool uses_gpus() const {
    return !for_runs([](const RunHistory& run, const std::string& name) {
              return run.total("device_planned_bytes") > 0 ? name : "";
            }).empty();
  }

  std::string plot(const char* title, const std::vector<Line>& lines, bool from_zero = false) const {
    std::vector<Curve> curves;
    for (std::size_t group = 0; group < groups_.size(); ++group) {
      for (const Line& line : lines) {
        std::vector<const std::vector<Point>*> series;
        for (const RunHistory* run : groups_[group].runs) series.push_back(&run->series(line.field));
        curves.push_back(
            {Curve::combine(series), fmt::format("c{} {}", group % kColours, line.classes), groups_[group].label()});
        for (Curve::Vertex& vertex : curves.back().vertices)
          vertex = {vertex.step, vertex.mean * line.unit, vertex.minimum * line.unit, vertex.maximum * line.unit};
      }
    }
    return chart(title, curves, from_zero);
  }

  // Also the legend of every chart.
  std::string experiments() const {
    std::string html =
        R"(<div class="wide"><table id="experiments"><tr><th>Experiment<th>Seeds<th>Last evaluation<th>Least<th>Most)";
    for (std::size_t group = 0; group < groups_.size(); ++group) {
      const Experiment& experiment = groups_[group];
      html += fmt::format("\n<tr><td><i class=\"c{}\"></i>{}<td>{}", group % kColours, html_text(experiment.label()),
                          experiment.runs.size());
      const std::optional<Spread> score = experiment.last_values("eval_return");
      html += score ? fmt::format("<td>{}<td>{}<td>{}", short_number(score->mean), short_number(score->minimum),
                                  short_number(score->maximum))
                    : "<td>-<td>-<td>-";
    }
    return html + "\n</table></div>\n";
  }

  std::string summary() const {
    return "<h2>Runs</h2>\n<div class=\"wide\"><table id=\"runs\"><tr><th>Run<th>Steps<th>Seconds<th>Training "
           "return<th>Last "
           "evaluation<th>Best evaluation\n" +
           for_runs([](const RunHistory& run, const std::string& name) {
             const auto last = [&](const char* field) {
               return run.series(field).empty() ? "-" : short_number(run.series(field).back().value);
             };
             const std::vector<Point>& scores = run.series("eval_return");
             return fmt::format("<tr><td>{}<td>{}<td>{}<td>{}<td>{}<td>{}\n", name, last("step"), last("elapsed_s"),
                                last("episode_return"), last("eval_return"),
                                scores.empty() ? "-" : short_number(std::ranges::max(scores, {}, &Point::value).value));
           }) +
           "</table></div>\n";
  }

  std::string phases() const {
    return "<h2>Time by phase</h2><p>On the first rank, with its waits for the others.</p>\n<div class=\"wide\"><table "
           "id=\"phases\"><tr><th>Run<th>"
           "<th><i class=\"c5\"></i>Collecting<th><i class=\"c4\"></i>Learning<th><i class=\"c6\"></i>Evaluating<th><i "
           "class=\"c7\"></i>Saving\n" +
           for_runs([](const RunHistory& run, const std::string& name) {
             constexpr std::array kPhaseColours = {5, 4, 6, 7};
             double whole = 0;
             for (const char* field : kPhaseFields) whole += run.total(field);
             std::string bar;
             std::string cells;
             for (std::size_t phase = 0; phase < kPhaseFields.size(); ++phase) {
               const double percent = whole > 0 ? 100 * run.total(kPhaseFields.at(phase)) / whole : 0;
               bar += fmt::format(R"(<i class="c{}" style="width: {}%"></i>)", kPhaseColours.at(phase),
                                  std::floor(10 * percent) / 10);
               cells += fmt::format("<td>{:.1f}%", percent);
             }
             return fmt::format("<tr><td>{}<td class=\"bar\">{}{}\n", name, bar, cells);
           }) +
           "</table></div>\n";
  }

  std::string configs() const {
    return "<h2>Configs</h2>\n" + for_runs([](const RunHistory& run, const std::string& name) {
             return fmt::format("<details><summary>{}</summary><pre>{}</pre></details>\n", name, html_text(run.config));
           });
  }

  std::vector<Experiment> groups_;
};

}  // namespace

std::string report_page(const std::vector<RunHistory>& runs) { return Page(runs).html(); }

}  // namespace lockstep
