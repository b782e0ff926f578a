#pragma once

#include "distributed/group.hpp"

// Whether the launcher has made one job of the processes that it started.
namespace lockstep {

// srun started this process and offers it no PMIx, without which Open MPI either aborts or runs it alone.
bool srun_lacks_pmix();

// True if this is one of several tasks that are each a world of one. The first of them prints why.
bool refuses_separate_worlds(const Group& world);

// Refuses ranks that are not all the same program. It must be the first exchange, since builds may differ in any other.
void check_same_build(const Group& world);

}  // namespace lockstep
