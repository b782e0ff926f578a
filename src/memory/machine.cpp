#include "memory/machine.hpp"

#include <map>
#include <tuple>

namespace lockstep {
namespace {

template <class Key>
std::vector<std::vector<Index>> group_ranks(const std::vector<RankPlacement>& placements, Key key) {
  std::map<decltype(key(placements.front())), std::size_t> positions;
  std::vector<std::vector<Index>> groups;
  for (Index rank = 0; rank < std::ssize(placements); ++rank) {
    const auto [position, fresh] = positions.emplace(key(placements[rank]), groups.size());
    if (fresh) groups.emplace_back();
    groups[position->second].push_back(rank);
  }
  return groups;
}

}  // namespace

std::vector<std::vector<Index>> Machine::ranks_by_node() const {
  return group_ranks(placements, [](const RankPlacement& placement) { return placement.node; });
}

std::vector<std::vector<Index>> Machine::ranks_by_gpu() const {
  if (!uses_gpus()) return {};
  return group_ranks(placements,
                     [](const RankPlacement& placement) { return std::pair(placement.node, placement.gpu.uuid); });
}

std::vector<std::vector<Index>> Machine::ranks_by_gpu_group() const {
  if (!uses_gpus()) return {};
  return group_ranks(placements, [](const RankPlacement& placement) {
    return std::tuple(placement.node, placement.gpu.bus, placement.nccl_host);
  });
}

std::vector<Index> Machine::local_ranks() const {
  std::map<Index, Index> seen;
  std::vector<Index> local;
  local.reserve(placements.size());
  for (const RankPlacement& placement : placements) local.push_back(seen[placement.node]++);
  return local;
}

Machine Machine::with_ranks_per_node(Index maximum) const {
  const std::vector<Index> local = local_ranks();
  Machine smaller;
  for (Index rank = 0; rank < ranks(); ++rank) {
    if (local[rank] < maximum) smaller.placements.push_back(placements[rank]);
  }
  return smaller;
}

Machine Machine::without_gpus() const {
  Machine plain;
  for (const RankPlacement& placement : placements) {
    plain.placements.push_back({.node = placement.node,
                                .host = placement.host,
                                .threads = placement.threads,
                                .host_limit = placement.host_limit,
                                .network_threads = placement.network_threads,
                                .cores = placement.cores,
                                .onednn_code = placement.onednn_code,
                                .at_load = placement.at_load});
  }
  return plain;
}

Machine Machine::without_gpu_libraries() const {
  Machine bare = *this;
  for (RankPlacement& placement : bare.placements)
    placement.libraries.context = placement.libraries.cublas = placement.libraries.cudnn = {};
  return bare;
}

}  // namespace lockstep
