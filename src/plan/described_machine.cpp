#include "plan/described_machine.hpp"

#include <algorithm>

#include "core/text.hpp"
#include "core/units.hpp"
#include "device/cpu/gemm.hpp"
#include "device/cuda/loader.hpp"
#include "distributed/cores.hpp"

namespace lockstep {
namespace {

constexpr Index kMaxRanks = 16'384;

std::vector<GpuInfo> parse_cards(const std::string& text) {
  constexpr Index kMaxCards = 64;
  if (text == "0") return {};
  const std::size_t times = lowercase(text).find('x');
  const auto count = times == std::string::npos ? 1 : parse_integer(text.substr(0, times));
  const auto bytes = parse_bytes(text.substr(times + 1));
  if (!count || *count < 1 || *count > kMaxCards || !bytes || *bytes < kMiB || *bytes > kLargestSize) {
    bad_input("--gpus: expected each node's GPUs as COUNTxSIZE, such as 2x24GiB (at most {}), or 0; found '{}'",
              kMaxCards, printable(text));
  }
  std::vector<GpuInfo> cards;
  cards.reserve(*count);
  for (int i = 0; i < *count; ++i) {
    cards.push_back({.uuid = fmt::format("described-{}", i),
                     .name = "as described",
                     .bus = std::to_string(i),
                     .ordinal = i,
                     .total_bytes = *bytes,
                     .free_bytes = *bytes});
  }
  return cards;
}

std::vector<GpuInfo> own_cards(const Settings& settings) {
  return settings.device.kind == DeviceKind::kCpu ? std::vector<GpuInfo>() : survey_usable_gpus().cards;
}

// As under --ranks, which pins nothing. A described node is taken to have this machine's cores, or enough.
Index threads_of_each(Index ranks, std::optional<Index> asked, bool is_this_machine) {
  const CoreShare cores = share_cores(std::vector(ranks, affinity_mask()), 0, launcher_cores(), core_limit());
  if (!asked) return cores.own;
  return is_this_machine ? std::min(*asked, cores.pinned_to) : *asked;
}

}  // namespace

Machine describe_machine(const MachineDescription& description, const Settings& settings) {
  const bool is_this_machine = !description.nodes && !description.gpus;
  std::vector<GpuInfo> cards = is_this_machine ? own_cards(settings) : parse_cards(description.gpus.value_or("0"));
  if (settings.device.kind == DeviceKind::kCpu) cards.clear();
  if (settings.device.kind == DeviceKind::kCuda && cards.empty()) {
    bad_input("device.kind is cuda and there is no GPU to plan for; describe each node's, as in --gpus 2x24GiB");
  }
  const Index nodes = description.nodes.value_or(1);
  const Index ranks = description.ranks.value_or(
      nodes * std::clamp<Index>(std::ssize(cards), 1, std::max<Index>(settings.slots / nodes, 1)));
  if (ranks > kMaxRanks) bad_input("a plan covers at most {} ranks, not {}", kMaxRanks, ranks);
  if (nodes > ranks) bad_input("--nodes {} is more than --ranks {}, which counts the whole job's", nodes, ranks);
  settings.check_ranks(ranks);

  const HostLimit limit = is_this_machine ? tightest(host_limits(ResidentMeter().read().anonymous))
                                          : HostLimit{kLargestSize, "not checked; give memory.host_limit"};
  const Index threads = threads_of_each(divide_up(ranks, nodes), settings.actors.threads, is_this_machine);
  const Index network_threads = threads_of_each(divide_up(ranks, nodes), settings.device.threads, is_this_machine);
  const Index cores = threads_of_each(divide_up(ranks, nodes), std::nullopt, is_this_machine);
  Machine machine;
  for (Index node = 0; node < nodes; ++node) {
    for (Index local_rank = 0; local_rank < share_of(ranks, node, nodes).count; ++local_rank) {
      RankPlacement& placement = machine.placements.emplace_back(
          RankPlacement{node, is_this_machine ? host_name() : fmt::format("node {}", node), threads, limit});
      placement.network_threads = network_threads;
      placement.cores = cores;
      placement.onednn_code = measure_onednn_code();
      placement.at_load = resident_at_load();
      placement.libraries.context.estimate = settings.device.context_bytes;
      if (!cards.empty()) placement.gpu = cards[local_rank % std::ssize(cards)];
    }
  }
  return machine;
}

Index default_ranks(const Settings& settings) {
  const Index gpus = std::ssize(own_cards(settings));
  return std::min(gpus > 0 ? gpus : 2, settings.slots);
}

}  // namespace lockstep
