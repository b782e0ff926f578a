#include <nlohmann/json.hpp>

#include "plan/plan_figures.hpp"
#include "plan/plan_report.hpp"

namespace lockstep {
namespace {

using Json = nlohmann::ordered_json;

std::string dump(const Json& json) { return json.dump(-1, ' ', false, Json::error_handler_t::replace); }

Json paths_json(const Plan& plan) {
  if (!plan.gpu_paths) return {};
  Json json;
  for (const GpuPath& path : kGpuPaths) {
    Json& value = json[path.key];
    if (const std::optional<bool> fast = *plan.gpu_paths.*path.choice)
      value = path.is_flag() ? Json(*fast) : Json(path.name_of(*fast));
  }
  json["captured_graphs"] = plan.captured_graphs;
  return json;
}

Json libraries_json(const GpuLibraryMemory& libraries) {
  Json json = {{"meter", libraries.per_process ? "process" : "card"}};
  for (const GpuLibrary& library : kGpuLibraries) {
    const LibraryMemory& memory = libraries.*library.memory;
    json[library.key] = {{"estimate_bytes", memory.estimate},
                         {"measured_bytes", memory.measured < 0 ? Json() : Json(memory.measured)}};
  }
  return json;
}

Json rank_json(const Plan& plan, Index rank, Index local_rank) {
  const RankPlacement& placement = plan.machine.placements[rank];
  const RankPlan& own = plan.ranks[rank];
  const bool gpus = plan.machine.uses_gpus();
  Json items = Json::array();
  for (const PlanItem& item : own.items) {
    items.push_back({{"name", item.name},
                     {"place", item.on_device ? "device" : "host"},
                     {"bytes", item.bytes},
                     {"basis", basis_name(item.basis)}});
  }
  return {{"rank", rank},
          {"node", placement.node},
          {"local_rank", local_rank},
          {"gpu", gpus ? Json(placement.gpu.ordinal) : Json()},
          {"gpu_uuid", gpus ? Json(placement.gpu.uuid) : Json()},
          {"host_bytes", own.host_bytes},
          {"device_bytes", own.device_bytes},
          {"device_budget_bytes", own.device_budget},
          {"device_budget_fraction", budget_fraction(plan, rank)},
          {"gpu_libraries", gpus ? libraries_json(placement.libraries) : Json()},
          {"items", std::move(items)}};
}

}  // namespace

std::string plan_json(const Plan& plan, const FitSuggestions& suggestions) {
  Json json = {{"fits", plan.fits()},
               {"problems", Json::array()},
               {"overrides", suggestions.overrides},
               {"most_ranks", suggestions.ranks > 0 ? Json(suggestions.ranks) : Json()},
               {"minibatch_rows", plan.minibatch_rows},
               {"micro_batch_rows", plan.micro_batch_rows},
               {"convolution_workspace_bytes", plan.convolution_workspace},
               {"gpu_paths", paths_json(plan)},
               {"checkpoint_bytes", plan.checkpoint_bytes},
               {"replay_bytes", plan.replay_bytes},
               {"disk_bytes", plan.disk_bytes()},
               {"nodes", Json::array()}};
  for (const Shortfall& shortfall : plan.shortfalls) json["problems"].push_back(shortfall.message);
  for (const NodePlan& node : plan.nodes) {
    json["nodes"].push_back({{"host", plan.machine.placements[node.ranks.front()].host},
                             {"ranks", node.ranks},
                             {"host_bytes", node.host_bytes},
                             {"host_limit_bytes", node.limit.bytes < kLargestSize ? Json(node.limit.bytes) : Json()},
                             {"host_limit_source", node.limit.source}});
  }
  // A line for each rank, written one at a time: a tree of thousands of ranks would be a memory item itself.
  std::string text = dump(json);
  text.back() = ',';
  text += "\"ranks\":[";
  const std::vector<Index> local_ranks = plan.machine.local_ranks();
  for (Index rank = 0; rank < std::ssize(plan.ranks); ++rank) {
    text += (rank > 0 ? ",\n" : "\n") + dump(rank_json(plan, rank, local_ranks[rank]));
  }
  return text + "\n]}\n";
}

}  // namespace lockstep
