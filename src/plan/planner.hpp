#pragma once

#include "plan/plan_report.hpp"
#include "runtime/settings.hpp"

namespace lockstep {

// The plan with the most room that fits or, if none does, with the least: first cuDNN's workspace shrinks, then
// minibatches are split. A resumed run gives the room it had before (zeros where it had no limit or no use), and keeps
// that if it still fits, because the room shows in the rounding.
Plan plan_training(const Settings& settings, const Machine& machine, WorkspaceLimits earlier = {0, 0});

// The plan for at most this much room.
Plan plan_with_limits(const Settings& settings, const Machine& machine, WorkspaceLimits limits);

// Whether the job, or a smaller one that a refusal suggests, might run oneDNN's matrix products.
bool may_use_onednn(const Settings& settings, const Machine& machine);

inline WorkspaceLimits limits_of(const Plan& plan) {
  return {plan.micro_batch_rows, plan.convolution_workspace, {plan.lstm_workspace, plan.lstm_reserve}};
}

// An estimate of what cuDNN can use for this many rows.
Bytes estimate_workspace(const Graph& graph, Index rows);

// These complete the demand of a rank whose buffers are in its ledger.
void add_gpu_needs(MemoryNeeds& needs, const GpuPaths& paths);
void add_cpu_needs(MemoryNeeds& needs, const Network& network);

}  // namespace lockstep
