#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "core/gpu_paths.hpp"
#include "memory/machine.hpp"
#include "memory/memory_layout.hpp"

namespace lockstep {

struct PlanItem {
  enum class Basis { kExact, kReserve, kMeasured };

  std::string name;
  bool on_device = false;
  Bytes bytes = 0;
  Basis basis = Basis::kExact;

  bool operator==(const PlanItem&) const = default;
};

struct RankPlan {
  std::vector<PlanItem> items;
  Bytes host_bytes = 0;
  Bytes device_bytes = 0;
  Bytes device_budget = 0;
  bool joins_nccl = false;
};

struct NodePlan {
  std::vector<Index> ranks;
  Bytes host_bytes = 0;
  HostLimit limit;
};

// One way in which a job does not fit.
struct Shortfall {
  enum class Kind { kFractions, kBudget, kHost, kAddresses };

  Kind kind = Kind::kHost;
  std::string message;
  std::vector<Index> ranks = {};  // whose items cause it
};

// At the peak.
struct KeptCheckpoints {
  Index count = 0;
  Index with_replay = 0;
};

struct Plan {
  Machine machine;
  std::vector<RankPlan> ranks;
  std::vector<NodePlan> nodes;
  std::vector<Shortfall> shortfalls;
  Index minibatch_rows = 0;     // on the rank with most
  Index micro_batch_rows = 0;   // at most as many
  bool has_usual_rows = false;  // as it would with memory to spare, which on a CPU may be less than a minibatch
  Bytes convolution_workspace = 0;
  Bytes lstm_workspace = 0;  // what cuDNN has asked for; 0 until a job has asked it
  Bytes lstm_reserve = 0;
  std::optional<GpuPaths> gpu_paths;  // those that a job would try or, once it has started, those that it took
  Index captured_graphs = 0;
  bool uses_onednn = false;    // for matrix products
  Bytes checkpoint_bytes = 0;  // without the replay
  Bytes replay_bytes = 0;
  KeptCheckpoints kept;
  bool run_folder_in_memory = false;

  Bytes disk_bytes() const;
  bool fits() const { return shortfalls.empty(); }
  bool splits_minibatches() const { return !has_usual_rows && micro_batch_rows < minibatch_rows; }
};

// device.memory_fraction: no values for auto.
struct Fractions {
  std::vector<double> values;
  bool by_local_rank = false;
};

struct MemoryRules {
  Fractions fractions;
  std::optional<Bytes> host_limit;
  // What its checkpoints hold already, if the run folder is on a file system in memory, such as /dev/shm.
  std::optional<Bytes> run_folder_in_memory;
};

// What one rank's components declare, and what the libraries will take on their behalf.
struct MemoryNeeds {
  MemoryLayout layout;
  Index gradient_floats = 0;
  // Of the networks on a GPU.
  Bytes gemm_workspace = 0;
  std::optional<GpuPaths> gpu_paths;
  // Of those on the CPU: the most chunks that oneDNN has of one product or convolution, and its copies of the filters.
  Index gemm_chunks = 0;
  Index convolution_chunks = 0;
  Bytes gemm_weight_bytes = 0;  // of the largest layer
  Bytes ragged_gemm_bytes = 0;  // what its copies of operands of ever-changing sizes leave on the heap
  Bytes filter_bytes = 0;
  Bytes filter_gradient_bytes = 0;
};

// Itemises every rank, gives out the GPU budgets, and checks the sums against them and the nodes' limits.
Plan make_plan(const Machine& machine, const MemoryRules& rules,
               const std::function<const MemoryNeeds&(Index rank)>& needs_of, KeptCheckpoints kept = {});

}  // namespace lockstep
