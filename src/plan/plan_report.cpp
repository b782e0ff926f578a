#include "plan/plan_report.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <map>

#include "core/text.hpp"
#include "core/units.hpp"
#include "plan/plan_figures.hpp"

namespace lockstep {
namespace {

using Table = std::vector<std::vector<std::string>>;

// "0-3, 8, 10-11"
std::string format_numbers(const std::vector<Index>& numbers) {
  constexpr std::size_t kMaxRuns = 8;
  std::vector<std::string> runs;
  for (std::size_t first = 0, last = 0; first < numbers.size(); first = ++last) {
    while (last + 1 < numbers.size() && numbers[last + 1] == numbers[last] + 1) ++last;
    runs.push_back(first == last ? std::to_string(numbers[first])
                                 : fmt::format("{}-{}", numbers[first], numbers[last]));
  }
  if (runs.size() <= kMaxRuns) return fmt::format("{}", fmt::join(runs, ", "));
  runs.resize(kMaxRuns);
  return fmt::format("{}, ... ({} in all)", fmt::join(runs, ", "), numbers.size());
}

// Numbers 0 to count - 1 under their descriptions, each description once.
template <class Describe>
std::string format_alike(Index count, const char* noun, Describe describe) {
  std::vector<std::pair<std::string, std::vector<Index>>> kinds;
  for (Index number = 0; number < count; ++number) {
    const std::string text = describe(number);
    auto kind = std::ranges::find_if(kinds, [&](const auto& known) { return known.first == text; });
    if (kind == kinds.end()) kind = kinds.insert(kinds.end(), {text, {}});
    kind->second.push_back(number);
  }
  std::string all;
  for (const auto& [text, numbers] : kinds) {
    all += fmt::format("{}{} {}{}\n", noun, numbers.size() > 1 ? "s" : "", format_numbers(numbers), text);
  }
  return all;
}

// Buffers are named "component/buffer". Those that are small beside the rest are summed under their component.
std::vector<PlanItem> summarised_items(const Plan& plan, const std::vector<Index>& ranks, bool on_device) {
  Bytes total = 0;
  for (const Index rank : ranks) total += on_device ? plan.ranks[rank].device_bytes : plan.ranks[rank].host_bytes;
  std::map<std::string, PlanItem> sums;
  for (const Index rank : ranks) {
    for (const PlanItem& item : plan.ranks[rank].items) {
      if (item.on_device != on_device) continue;
      const bool large = item.bytes >= total / std::ssize(ranks) / 20;
      const std::string name = large ? item.name : item.name.substr(0, item.name.find('/'));
      sums.try_emplace(name, PlanItem{name, on_device, 0, item.basis}).first->second.bytes += item.bytes;
    }
  }
  std::vector<PlanItem> items;
  for (auto [name, item] : sums) {
    const auto next = sums.lower_bound(name + "/");
    if (next != sums.end() && next->first.starts_with(name + "/")) item.name += ", the rest";
    items.push_back(item);
  }
  std::ranges::stable_sort(items, std::greater(), &PlanItem::bytes);
  return items;
}

std::string format_budget(const Plan& plan, Index rank) {
  return fmt::format("{:.3f} = {}", budget_fraction(plan, rank), format_bytes(plan.ranks[rank].device_budget));
}

std::string format_rank(const Plan& plan, Index rank) {
  Table table;
  for (const bool on_device : {true, false}) {
    if (on_device && !plan.machine.uses_gpus()) continue;
    const char* place = on_device ? "device" : "host";
    for (const PlanItem& item : summarised_items(plan, {rank}, on_device)) {
      table.push_back({place, item.name, format_bytes(item.bytes), basis_name(item.basis)});
    }
    const RankPlan& own = plan.ranks[rank];
    table.push_back({place, "TOTAL", format_bytes(on_device ? own.device_bytes : own.host_bytes),
                     on_device ? "budget " + format_budget(plan, rank) : ""});
  }
  return fmt::format("\n{}", format_table(table, "llrl"));
}

}  // namespace

std::string format_plan(const Plan& plan) {
  std::string text = format_alike(std::ssize(plan.ranks), "Rank", [&](Index rank) { return format_rank(plan, rank); });
  text += format_alike(std::ssize(plan.nodes), "Node", [&](Index number) {
    const NodePlan& node = plan.nodes[number];
    const bool limited = node.limit.bytes < kLargestSize;
    return fmt::format(": {}, {} of host memory{} ({})", counted(std::ssize(node.ranks), "rank"),
                       format_bytes(node.host_bytes), limited ? " out of " + format_bytes(node.limit.bytes) : "",
                       node.limit.source);
  });
  if (plan.ranks.empty()) return text;
  text += fmt::format(
      "Disk: about {} for {} of {} (those kept, the best, and one being written)\n", format_bytes(plan.disk_bytes()),
      counted(plan.kept.count, "checkpoint"),
      format_bytes(plan.checkpoint_bytes) +
          (plan.kept.with_replay > 0 ? fmt::format(" and {} of {}", counted(plan.kept.with_replay, "full replay"),
                                                   format_bytes(plan.replay_bytes))
                                     : ""));
  return text + format_gpu_paths(plan) + format_micro_batches(plan);
}

std::string format_placement(const Plan& plan, const std::string& cpu_name) {
  const bool gpus = plan.machine.uses_gpus();
  Table table = {{"rank", "host", "local", "device", "threads", "host plan"}};
  if (gpus) table.front().insert(table.front().end(), {"GPU plan", "GPU budget"});
  const std::vector<Index> local_ranks = plan.machine.local_ranks();
  for (Index rank = 0; rank < plan.machine.ranks(); ++rank) {
    const RankPlacement& placement = plan.machine.placements[rank];
    table.push_back({std::to_string(rank), placement.host, std::to_string(local_ranks[rank]),
                     gpus ? fmt::format("{} {}", placement.gpu.name, placement.gpu.uuid.substr(0, 12)) : cpu_name,
                     std::to_string(placement.threads), format_bytes(plan.ranks[rank].host_bytes)});
    if (gpus)
      table.back().insert(table.back().end(), {format_bytes(plan.ranks[rank].device_bytes), format_budget(plan, rank)});
  }
  return format_table(table, "rlrlrrrr");
}

std::string format_gpu_paths(const Plan& plan) {
  if (!plan.gpu_paths) return "";
  std::vector<std::string> choices;
  for (const GpuPath& path : kGpuPaths) {
    if (const std::optional<bool> fast = *plan.gpu_paths.*path.choice)
      choices.push_back(fmt::format("{}={}", path.key, path.name_of(*fast)));
  }
  return fmt::format("GPU paths: {}\n", fmt::join(choices, ", "));
}

std::string format_micro_batches(const Plan& plan) {
  if (!plan.splits_minibatches() || !plan.fits()) return "";
  return fmt::format(
      "A rank's minibatch of {} runs as {} micro-batches of at most {}; the gradient is the same up to rounding.\n",
      counted(plan.minibatch_rows, "sample"), format_count(divide_up(plan.minibatch_rows, plan.micro_batch_rows)),
      format_count(plan.micro_batch_rows));
}

std::string format_refusal(const Plan& plan, const FitSuggestions& suggestions) {
  constexpr std::size_t kLargestShown = 4;
  std::string text = "this job does not fit in memory.\n";
  std::vector<Shortfall::Kind> told;
  for (const Shortfall& shortfall : plan.shortfalls) {
    if (std::ranges::count(told, shortfall.kind) > 0) continue;
    told.push_back(shortfall.kind);
    const Index others = std::ranges::count(plan.shortfalls, shortfall.kind, &Shortfall::kind) - 1;
    text += fmt::format("{}{}.\n", shortfall.message,
                        others > 0 ? fmt::format("; likewise in {}", counted(others, "other place")) : "");
    Table largest;
    for (const PlanItem& item : summarised_items(plan, shortfall.ranks, shortfall.kind == Shortfall::Kind::kBudget)) {
      if (largest.size() < kLargestShown) largest.push_back({format_bytes(item.bytes), item.name});
    }
    if (!largest.empty()) text += "The largest items:\n" + format_table(largest, "rl");
  }
  const GpuLibraryMemory& libraries = plan.machine.placements.front().libraries;
  if (std::ranges::count(told, Shortfall::Kind::kBudget) > 0 && libraries.context.measured < 0) {
    text += fmt::format(
        "A CUDA context is taken to need {}. `lockstep doctor` measures it, and device.context_size sets it.\n",
        format_bytes(libraries.context.estimate));
  }
  if (std::ranges::count(told, Shortfall::Kind::kHost) > 0 && plan.run_folder_in_memory) {
    text += fmt::format("The run folder is on a file system in memory; with --out on a disk the job needs {} less.\n",
                        format_bytes(plan.disk_bytes()));
  }
  if (!suggestions.overrides.empty()) text += "It fits with any one of these lines of overrides:\n";
  for (std::vector<std::string> words : suggestions.overrides) {
    for (std::string& word : words) word = shell_word(word);
    text += fmt::format("  {}\n", fmt::join(words, " "));
  }
  if (suggestions.ranks > 0)
    text += fmt::format("As it stands, it fits on at most {} (--ranks {}).\n", counted(suggestions.ranks, "rank"),
                        suggestions.ranks);
  if (suggestions.overrides.empty() && suggestions.ranks == 0)
    text += "No smaller setting fits; the job needs more memory.\n";
  text.pop_back();
  return text;
}

}  // namespace lockstep
