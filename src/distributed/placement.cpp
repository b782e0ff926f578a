#include "distributed/placement.hpp"

#include <algorithm>
#include <iomanip>
#include <map>
#include <numeric>
#include <sstream>

namespace lockstep {
namespace {

template <class Visit>
void visit_fields(RankPlacement& placement, Visit visit) {
  visit(placement.node, placement.threads, placement.network_threads, placement.cores, placement.onednn_code,
        placement.host_limit.bytes, placement.gpu.ordinal, placement.gpu.integrated, placement.gpu.total_bytes,
        placement.gpu.free_bytes, placement.measured_host, placement.gpu.architecture);
  visit(placement.libraries.per_process);
  for (const GpuLibrary& library : kGpuLibraries)
    visit((placement.libraries.*library.memory).estimate, (placement.libraries.*library.memory).measured);
  visit(placement.at_load.resident, placement.at_load.anonymous);
  visit(std::quoted(placement.host), std::quoted(placement.host_limit.source), std::quoted(placement.gpu.uuid),
        std::quoted(placement.gpu.name), std::quoted(placement.gpu.bus), std::quoted(placement.nccl_host));
}

}  // namespace

std::vector<Index> choose_gpus(const std::vector<std::vector<std::string>>& visible) {
  std::vector<Index> order(visible.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, {}, [&](Index rank) { return visible[rank].size(); });  // least choice first
  std::map<std::string, Index> users;
  std::vector<Index> chosen(visible.size());
  for (const Index rank : order) {
    const auto minimum =
        std::ranges::min_element(visible[rank], {}, [&](const std::string& uuid) { return users[uuid]; });
    ++users[*minimum];
    chosen[rank] = minimum - visible[rank].begin();
  }
  return chosen;
}

Machine gather_machine(const Group& world, const Group& node, RankPlacement own) {
  own.node = world.rank();
  node.broadcast(std::span(&own.node, 1));
  std::ostringstream written;
  visit_fields(own, [&](auto&&... fields) { ((written << fields << ' '), ...); });

  Machine machine;
  std::map<Index, Index> node_numbers;
  for (const std::string& text : world.gather(written.str())) {
    RankPlacement& placement = machine.placements.emplace_back();
    std::istringstream read(text);
    visit_fields(placement, [&](auto&&... fields) { ((read >> fields), ...); });
    placement.node = node_numbers.emplace(placement.node, std::ssize(node_numbers)).first->second;
  }
  return machine;
}

}  // namespace lockstep
