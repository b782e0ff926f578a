#include "plan/fit_suggestions.hpp"

#include <fmt/ranges.h>

#include <algorithm>

namespace lockstep {
namespace {

using Overrides = std::vector<std::string>;
using Shrink = Overrides (*)(const Settings&, Index ranks);

constexpr Index kMinUsefulRows = 32;  // a job that fits only in smaller micro-batches is not suggested

Overrides smaller_algorithm(const Settings& settings, Index /*ranks*/) {
  return settings.algorithm->halving_overrides();
}

Overrides fewer_slots(const Settings& settings, Index ranks) {
  if (settings.slots == ranks) return {};
  return {fmt::format("env.count={}", std::max(settings.slots / 2, ranks))};
}

Overrides narrower_network(const Settings& settings, Index /*ranks*/) {
  constexpr Index kNarrowest = 32;
  std::vector<Index> hidden = settings.algorithm->network().hidden;
  for (Index& width : hidden) width = std::min(width, std::max(width / 2, kNarrowest));
  if (hidden == settings.algorithm->network().hidden) return {};
  return {fmt::format("network.hidden=[{}]", fmt::join(hidden, ","))};
}

Overrides everything_smaller(const Settings& settings, Index ranks) {
  Overrides all;
  for (const Shrink shrink : {smaller_algorithm, fewer_slots, narrower_network}) {
    std::ranges::copy(shrink(settings, ranks), std::back_inserter(all));
  }
  return all;
}

// Stacked frames compress well, and so would rarely shorten the replay.
bool should_compress_replay(const Settings& settings) {
  if (settings.resumes || settings.resolved.find("replay.compress") != "false") return false;
  const EnvSpec& env_spec = *settings.env_spec;
  for (Index entry = 0; entry < std::ssize(env_spec.spaces().observations); ++entry) {
    if (env_spec.packing(entry) == Packing::kFrameStack) return keys_for_device_replay(settings).empty();
  }
  return false;
}

class Search {
 public:
  Search(const Planner& planner, const Settings& settings, Machine machine)
      : planner_(planner), settings_(settings), machine_(std::move(machine)) {
    // What is free on a node will be a little different when the user tries again.
    for (RankPlacement& placement : machine_.placements) {
      if (placement.host_limit.bytes < kLargestSize)
        placement.host_limit.bytes -= std::min(placement.host_limit.bytes / 20, kGiB);
    }
  }

  // Each adds a line of overrides if it finds one that fits.
  void try_exactly(const Overrides& overrides) {
    if (fits(read(overrides), machine_)) suggestions_.overrides.push_back(overrides);
  }

  void try_shrinking(Overrides overrides, Shrink shrink) {
    for (Overrides step = allowed(shrink(read(overrides), machine_.ranks())); !step.empty();) {
      for (const std::string& change : step) {
        std::erase_if(overrides,
                      [&](const std::string& old) { return old.starts_with(change.substr(0, change.find('=') + 1)); });
        overrides.push_back(change);
      }
      const Settings smaller = read(overrides);
      if (fits(smaller, machine_)) {
        suggestions_.overrides.push_back(overrides);
        return;
      }
      step = allowed(shrink(smaller, machine_.ranks()));
    }
  }

  void try_fewer_ranks() {
    const std::vector<Index> local_ranks = machine_.local_ranks();
    for (Index per_node = std::ranges::max(local_ranks); per_node > 0 && suggestions_.ranks == 0;
         per_node -= 1 + per_node / 128) {
      const Machine smaller = machine_.with_ranks_per_node(per_node);
      if (fits(settings_, smaller)) suggestions_.ranks = smaller.ranks();
    }
  }

  bool has_overrides() const { return !suggestions_.overrides.empty(); }
  const FitSuggestions& suggestions() const { return suggestions_; }

 private:
  Overrides allowed(Overrides overrides) const {
    std::erase_if(overrides, [&](const std::string& change) {
      return settings_.resumes && settings_.is_fixed_on_resume(change.substr(0, change.find('=')));
    });
    return overrides;
  }

  Settings read(const Overrides& overrides) const {
    Settings changed = Settings::read(settings_.document.with(overrides), settings_.env_context);
    changed.memory.run_folder_in_memory = settings_.memory.run_folder_in_memory;
    return changed;
  }

  bool fits(const Settings& settings, const Machine& machine) const {
    const Index rows = settings.micro_batch_rows.value_or(kMinUsefulRows);
    return planner_.fits_with(settings, settings.device.kind == DeviceKind::kCpu ? machine.without_gpus() : machine,
                              rows);
  }

  const Planner& planner_;
  const Settings& settings_;
  Machine machine_;
  FitSuggestions suggestions_;
};

}  // namespace

FitSuggestions find_fit_suggestions(const Planner& planner, const Settings& settings, const Plan& refused) {
  Search search(planner, settings, refused.machine);
  // First what leaves the algorithm as it is.
  Overrides freed;
  if (!settings.memory.fractions.values.empty()) freed.emplace_back("device.memory_fraction=auto");
  if (settings.micro_batch_rows) freed.emplace_back("memory.micro_batch=auto");
  for (const std::string& change : freed) search.try_exactly({change});
  Overrides on_host;
  for (const std::string& key : keys_for_device_replay(settings)) on_host.push_back(key + "=auto");
  if (!on_host.empty()) search.try_exactly(on_host);
  if (should_compress_replay(settings)) search.try_exactly({"replay.compress=true"});
  for (const Shrink shrink : {smaller_algorithm, fewer_slots, narrower_network}) search.try_shrinking({}, shrink);
  if (!search.has_overrides() && freed.size() > 1) search.try_exactly(freed);
  if (!search.has_overrides()) search.try_shrinking(freed, everything_smaller);
  if (!search.has_overrides() && settings.memory.host_limit) search.try_exactly({"memory.host_limit=auto"});
  if (!search.has_overrides() && refused.machine.uses_gpus()) {
    std::ranges::copy(on_host, std::back_inserter(freed));
    freed.emplace_back("device.kind=cpu");
    search.try_exactly(freed);
    if (!search.has_overrides()) search.try_shrinking(freed, everything_smaller);
  }
  search.try_fewer_ranks();
  return search.suggestions();
}

}  // namespace lockstep
