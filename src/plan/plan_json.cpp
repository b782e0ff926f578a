#include <nlohmann/json.hpp>

#include "plan/plan_figures.hpp"
#include "plan/plan_report.hpp"

namespace lockstep {
namespace {

using OrderedJson = nlohmann::ordered_json;

std::string dump(const OrderedJson& json) { return json.dump(-1, ' ', false, OrderedJson::error_handler_t::replace); }

OrderedJson paths_json(const Plan& plan) {
  if (!plan.gpu_paths) return {};
  OrderedJson json;
  for (const GpuPath& path : kGpuPaths) {
    OrderedJson& value = json[path.key];
    if (const std::optional<bool> fast = *plan.gpu_paths.*path.choice)
      value = path.is_flag() ? OrderedJson(*fast) : OrderedJson(path.name_of(*fast));
  }
  json["captured_graphs"] = plan.captured_graphs;
  return json;
}

OrderedJson libraries_json(const GpuLibraryMemory& libraries) {
  OrderedJson json = {{"meter", libraries.per_process ? "process" : "card"}};
  for (const GpuLibrary& library : kGpuLibraries) {
    const LibraryMemory& memory = libraries.*library.memory;
    json[library.key] = {{"estimate_bytes", memory.estimate},
                         {"measured_bytes", memory.measured < 0 ? OrderedJson() : OrderedJson(memory.measured)}};
  }
  return json;
}

OrderedJson rank_json(const Plan& plan, Index rank, Index local_rank) {
  const RankPlacement& placement = plan.machine.placements[rank];
  const RankPlan& own = plan.ranks[rank];
  const bool gpus = plan.machine.uses_gpus();
  OrderedJson items = OrderedJson::array();
  for (const PlanItem& item : own.items) {
    items.push_back({{"name", item.name},
                     {"place", item.on_device ? "device" : "host"},
                     {"bytes", item.bytes},
                     {"basis", basis_name(item.basis)}});
  }
  return {{"rank", rank},
          {"node", placement.node},
          {"local_rank", local_rank},
          {"gpu", gpus ? OrderedJson(placement.gpu.ordinal) : OrderedJson()},
          {"gpu_uuid", gpus ? OrderedJson(placement.gpu.uuid) : OrderedJson()},
          {"host_bytes", own.host_bytes},
          {"device_bytes", own.device_bytes},
          {"device_budget_bytes", own.device_budget},
          {"device_budget_fraction", budget_fraction(plan, rank)},
          {"gpu_libraries", gpus ? libraries_json(placement.libraries) : OrderedJson()},
          {"items", std::move(items)}};
}

}  // namespace

std::string plan_json(const Plan& plan, const FitSuggestions& suggestions) {
  OrderedJson json = {{"fits", plan.fits()},
                      {"problems", OrderedJson::array()},
                      {"overrides", suggestions.overrides},
                      {"most_ranks", suggestions.ranks > 0 ? OrderedJson(suggestions.ranks) : OrderedJson()},
                      {"minibatch_rows", plan.minibatch_rows},
                      {"micro_batch_rows", plan.micro_batch_rows},
                      {"convolution_workspace_bytes", plan.convolution_workspace},
                      {"gpu_paths", paths_json(plan)},
                      {"checkpoint_bytes", plan.checkpoint_bytes},
                      {"replay_bytes", plan.replay_bytes},
                      {"disk_bytes", plan.disk_bytes()},
                      {"nodes", OrderedJson::array()}};
  for (const Shortfall& shortfall : plan.shortfalls) json["problems"].push_back(shortfall.message);
  for (const NodePlan& node : plan.nodes) {
    json["nodes"].push_back(
        {{"host", plan.machine.placements[node.ranks.front()].host},
         {"ranks", node.ranks},
         {"host_bytes", node.host_bytes},
         {"host_limit_bytes", node.limit.bytes < kLargestSize ? OrderedJson(node.limit.bytes) : OrderedJson()},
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
