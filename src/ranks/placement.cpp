#include "ranks/placement.hpp"

#include <algorithm>
#include <iomanip>
#include <map>
#include <numeric>
#include <sstream>

namespace lockstep {
namespace {

template <class Visit>
void visit_fields(Seat& seat, Visit visit) {
  visit(seat.node, seat.threads, seat.network_threads, seat.onednn_code, seat.host_limit.bytes, seat.gpu.ordinal,
        seat.gpu.integrated, seat.gpu.total_bytes, seat.gpu.free_bytes, seat.measured_host, seat.gpu.architecture);
  visit(seat.libraries.per_process);
  for (const GpuLibrary& library : kGpuLibraries)
    visit((seat.libraries.*library.memory).estimate, (seat.libraries.*library.memory).measured);
  visit(seat.at_load.resident, seat.at_load.anonymous);
  visit(std::quoted(seat.host), std::quoted(seat.host_limit.source), std::quoted(seat.gpu.uuid),
        std::quoted(seat.gpu.name), std::quoted(seat.gpu.bus), std::quoted(seat.nccl_host));
}

}  // namespace

std::vector<Index> choose_gpus(const std::vector<std::vector<std::string>>& visible) {
  std::vector<Index> order(visible.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, {}, [&](Index rank) { return visible[rank].size(); });  // least choice first
  std::map<std::string, Index> users;
  std::vector<Index> chosen(visible.size());
  for (const Index rank : order) {
    const auto least =
        std::ranges::min_element(visible[rank], {}, [&](const std::string& uuid) { return users[uuid]; });
    ++users[*least];
    chosen[rank] = least - visible[rank].begin();
  }
  return chosen;
}

Machine gather_machine(const Group& world, const Group& node, Seat own) {
  own.node = world.rank();
  node.broadcast(std::span(&own.node, 1));
  std::ostringstream written;
  visit_fields(own, [&](auto&&... fields) { ((written << fields << ' '), ...); });

  Machine machine;
  std::map<Index, Index> node_numbers;
  for (const std::string& text : world.gather(written.str())) {
    Seat& seat = machine.seats.emplace_back();
    std::istringstream read(text);
    visit_fields(seat, [&](auto&&... fields) { ((read >> fields), ...); });
    seat.node = node_numbers.emplace(seat.node, std::ssize(node_numbers)).first->second;
  }
  return machine;
}

}  // namespace lockstep
