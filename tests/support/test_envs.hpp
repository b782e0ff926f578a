#pragma once

namespace lockstep {

// Mixed-v0: two observation entries of different types, and masked, continuous and free action heads. Its options
// make it leak, give NaN, throw, or count the allocations made between two of its steps.
// Pixels-v0: an image of any size, channels first or last, with or without a vector beside it.
void register_test_envs();

}  // namespace lockstep
