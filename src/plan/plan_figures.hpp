#pragma once

#include <algorithm>

#include "memory/plan.hpp"

// What the plan's table and its JSON both derive.
namespace lockstep {

inline const char* basis_name(PlanItem::Basis basis) {
  if (basis == PlanItem::Basis::kExact) return "exact";
  return basis == PlanItem::Basis::kReserve ? "reserve" : "measured";
}

inline double budget_fraction(const Plan& plan, Index rank) {
  const Bytes total = std::max<Bytes>(plan.machine.placements[rank].gpu.total_bytes, 1);
  return static_cast<double>(plan.ranks[rank].device_budget) / static_cast<double>(total);
}

}  // namespace lockstep
