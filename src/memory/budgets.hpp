#pragma once

#include "memory/plan.hpp"

namespace lockstep {

// Sets the budgets of the ranks on one GPU, or notes why the card cannot give them.
void assign_budgets(Plan& plan, const std::vector<Index>& sharers, const std::vector<Index>& local_ranks,
                    const Fractions& fractions);

// "GPU 1 (NVIDIA H100) on node7"
std::string describe_gpu(const RankPlacement& placement);

}  // namespace lockstep
