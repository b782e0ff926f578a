#pragma once

#include "distributed/group.hpp"

namespace lockstep {

// For a rank that has failed alone and is about to say so and abort the job. A broken environment fails on many ranks
// within moments, and one report is enough: this returns soon on the first of them, and on the others only if that
// one's abort has not ended them.
void wait_for_earlier_failure(const Group& world);

}  // namespace lockstep
