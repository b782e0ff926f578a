#pragma once

#include <limits>

#include "plan/plan_report.hpp"
#include "runtime/settings.hpp"

namespace lockstep {

// A rank's part of the job.
struct RankShard {
  Index rank = 0;
  Index ranks = 1;
  WorkspaceLimits limits;
  bool on_gpu = false;
};

// Fits a job to a machine.
class Planner {
 public:
  // Constructs a rank's components without memory, to learn what they need.
  using DeclareRank = MemoryNeeds (*)(const Settings&, const Machine&, const RankShard&);

  explicit constexpr Planner(DeclareRank declare_rank) : declare_rank_(declare_rank) {}

  // The plan with the largest limits that fits or, if none does, with the smallest: first cuDNN's workspace shrinks,
  // then minibatches are split. A resumed run gives the limits it had before (zeros where it had none), and keeps them
  // if they still fit, because they show in the rounding. Unless device.replay says where, a replay is on the GPU if
  // that costs neither limit anything.
  Plan fit(const Settings& settings, const Machine& machine, WorkspaceLimits earlier = {0, 0}) const;
  Plan with_limits(const Settings& settings, const Machine& machine, WorkspaceLimits limits) const;
  // Whether it fits with micro-batches of this many rows, and its replay in any place that device.replay allows.
  bool fits_with(const Settings& settings, const Machine& machine, Index rows) const;
  // Whether the job, or a smaller one that a refusal suggests, might run oneDNN's matrix products.
  bool may_use_onednn(const Settings& settings, const Machine& machine) const;

 private:
  Plan fit_limits(const Settings& settings, const Machine& machine, WorkspaceLimits earlier,
                  const GpuPaths& paths) const;

  DeclareRank declare_rank_;
};

inline WorkspaceLimits limits_of(const Plan& plan) {
  return {plan.micro_batch_rows,
          plan.convolution_workspace,
          {plan.lstm_workspace, plan.lstm_reserve},
          plan.gpu_paths.value_or(GpuPaths{})};
}

// The keys by which the config, and not merely a checkpoint that it resumes from, holds the replay on the device.
std::vector<std::string> keys_for_device_replay(const Settings& settings);

// An estimate of what cuDNN can use for this many rows.
Bytes estimate_workspace(const Graph& graph, Index rows);

// These complete the needs of a rank whose buffers are in its layout.
void add_gpu_needs(MemoryNeeds& needs, const GpuPaths& paths);
void add_cpu_needs(MemoryNeeds& needs, const Network& network, bool acts_in_halves = false,
                   Index max_sequences = std::numeric_limits<Index>::max());

}  // namespace lockstep
