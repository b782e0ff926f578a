#include "memory/budgets.hpp"

#include <algorithm>

#include "core/error.hpp"
#include "core/text.hpp"
#include "core/units.hpp"

namespace lockstep {

std::string describe_gpu(const RankPlacement& placement) {
  return fmt::format("GPU {} ({}) on {}", placement.gpu.ordinal, placement.gpu.name, placement.host);
}

void assign_budgets(Plan& plan, const std::vector<Index>& sharers, const std::vector<Index>& local_ranks,
                    const Fractions& fractions) {
  const RankPlacement& card = plan.machine.placements[sharers.front()];
  if (fractions.values.empty()) {
    const Index leaders = std::ranges::count_if(sharers, [&](Index rank) { return plan.ranks[rank].joins_nccl; });
    const Bytes for_nccl =
        std::min(card.libraries.planned(card.libraries.nccl), card.gpu.free_bytes / std::max<Index>(leaders, 1));
    const Bytes share = (card.gpu.free_bytes - leaders * for_nccl) / std::ssize(sharers);
    for (const Index rank : sharers)
      plan.ranks[rank].device_budget = share + (plan.ranks[rank].joins_nccl ? for_nccl : 0);
    return;
  }

  double fraction_sum = 0;
  Bytes budget_sum = 0;
  Index served = 0;
  for (const Index rank : sharers) {
    const Index position = fractions.by_local_rank ? local_ranks[rank] : 0;
    if (position >= std::ssize(fractions.values)) {
      bad_input(
          "device.memory_fraction lists {} and {} runs more ranks; give one for each node-local rank, or one number",
          counted(std::ssize(fractions.values), "fraction"), card.host);
    }
    plan.ranks[rank].device_budget =
        static_cast<Bytes>(fractions.values[position] * static_cast<double>(card.gpu.total_bytes));
    fraction_sum += fractions.values[position];
    budget_sum += plan.ranks[rank].device_budget;
    served += budget_sum <= card.gpu.free_bytes ? 1 : 0;
  }
  if (served == std::ssize(sharers)) return;
  const std::string excess = budget_sum > card.gpu.total_bytes
                                 ? "more than the whole card"
                                 : fmt::format("{}, and {} of its {} is free", format_bytes(budget_sum),
                                               format_bytes(card.gpu.free_bytes), format_bytes(card.gpu.total_bytes));
  plan.shortfalls.push_back(
      {Shortfall::Kind::kFractions,
       fmt::format("device.memory_fraction sums to {:.3g} over {} on {}: {}. With these fractions it takes at most {}",
                   fraction_sum, counted(std::ssize(sharers), "rank"), describe_gpu(card), excess,
                   counted(served, "rank"))});
}

}  // namespace lockstep
