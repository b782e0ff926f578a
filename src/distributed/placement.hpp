#pragma once

#include <string>
#include <vector>

#include "distributed/group.hpp"
#include "memory/machine.hpp"

namespace lockstep {

// For each rank of a node, the position of its GPU in its own list of visible UUIDs. Each takes the least used of
// those it sees. When all see the same list, that is node-local rank modulo the number of GPUs.
std::vector<Index> choose_gpus(const std::vector<std::vector<std::string>>& visible);

// Every rank's placement, with nodes numbered in the order of their first ranks.
Machine gather_machine(const Group& world, const Group& node, RankPlacement own);

}  // namespace lockstep
