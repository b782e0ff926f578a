#pragma once

#include <string>

#include "algorithms/learner.hpp"

namespace lockstep {

// Runs a narrow copy of the network forwards, backwards and through an optimiser step on the GPU and on the CPU, and
// throws if they differ. The GPU takes its plain paths, against which the fast ones are tried later.
void check_against_cpu(Gpu& gpu, const Graph& graph, const std::string& gpu_name);

// The norm of the difference, as a share of that of `wanted`. Infinite if either has a NaN.
double relative_error(const std::vector<float>& found, const std::vector<float>& wanted);

// Sums `count` known values over all ranks.
void check_sum(const Runtime& runtime, Index count);

}  // namespace lockstep
