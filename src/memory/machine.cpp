#include "memory/machine.hpp"

#include <map>
#include <tuple>

namespace lockstep {
namespace {

template <class Key>
std::vector<std::vector<Index>> group_ranks(const std::vector<Seat>& seats, Key key) {
  std::map<decltype(key(seats.front())), std::size_t> positions;
  std::vector<std::vector<Index>> groups;
  for (Index rank = 0; rank < std::ssize(seats); ++rank) {
    const auto [position, fresh] = positions.emplace(key(seats[rank]), groups.size());
    if (fresh) groups.emplace_back();
    groups[position->second].push_back(rank);
  }
  return groups;
}

}  // namespace

std::vector<std::vector<Index>> Machine::ranks_by_node() const {
  return group_ranks(seats, [](const Seat& seat) { return seat.node; });
}

std::vector<std::vector<Index>> Machine::ranks_by_gpu() const {
  if (!uses_gpus()) return {};
  return group_ranks(seats, [](const Seat& seat) { return std::pair(seat.node, seat.gpu.uuid); });
}

std::vector<std::vector<Index>> Machine::ranks_by_team() const {
  if (!uses_gpus()) return {};
  return group_ranks(seats, [](const Seat& seat) { return std::tuple(seat.node, seat.gpu.bus, seat.nccl_host); });
}

std::vector<Index> Machine::local_ranks() const {
  std::map<Index, Index> seen;
  std::vector<Index> local;
  local.reserve(seats.size());
  for (const Seat& seat : seats) local.push_back(seen[seat.node]++);
  return local;
}

Machine Machine::with_ranks_per_node(Index most) const {
  const std::vector<Index> local = local_ranks();
  Machine smaller;
  for (Index rank = 0; rank < ranks(); ++rank) {
    if (local[rank] < most) smaller.seats.push_back(seats[rank]);
  }
  return smaller;
}

Machine Machine::without_gpus() const {
  Machine plain;
  for (const Seat& seat : seats) {
    plain.seats.push_back({.node = seat.node,
                           .host = seat.host,
                           .threads = seat.threads,
                           .host_limit = seat.host_limit,
                           .network_threads = seat.network_threads,
                           .onednn_code = seat.onednn_code,
                           .at_load = seat.at_load});
  }
  return plain;
}

Machine Machine::without_gpu_libraries() const {
  Machine bare = *this;
  for (Seat& seat : bare.seats) seat.libraries.context = seat.libraries.cublas = seat.libraries.cudnn = {};
  return bare;
}

}  // namespace lockstep
