#pragma once

#include <string>
#include <vector>

#include "memory/gpu_libraries.hpp"
#include "memory/host_limit.hpp"

namespace lockstep {

// A GPU as one process sees it.
struct GpuInfo {
  std::string uuid = {};  // what tells cards apart: each process may number them differently
  std::string name = {};
  std::string bus = {};  // what NCCL tells them apart by; the MIG instances of a card have the same
  int ordinal = 0;
  int architecture = 0;     // 90 for compute capability 9.0
  bool exclusive = false;   // takes one process only
  bool integrated = false;  // its memory is the host's
  Bytes total_bytes = 0;
  Bytes free_bytes = 0;  // before this job came; all of it unless `free_is_known`
  bool free_is_known = false;
};

// Where one rank runs, and what it finds there.
struct RankPlacement {
  Index node = 0;
  std::string host = {};
  Index threads = 1;
  HostLimit host_limit = {};
  GpuInfo gpu = {};  // without a UUID on CPUs
  // NCCL takes ranks with different NCCL_HOSTID for different machines, and so lets them share a card. The hardware
  // check uses that to try real NCCL on one GPU.
  std::string nccl_host = {};
  Index network_threads = 1;
  Index cores = 1;        // its share of the node's
  Bytes onednn_code = 0;  // what oneDNN generates for this processor; 0 until measured
  ResidentMeter::Reading at_load = {};

  // Memory outside the arenas once the libraries are running; 0 until then.
  Bytes measured_host = 0;
  GpuLibraryMemory libraries = {};
};

// Where each rank of a job runs, really or as described to `lockstep plan`.
struct Machine {
  std::vector<RankPlacement> placements;

  Index ranks() const { return std::ssize(placements); }
  bool uses_gpus() const { return !placements.front().gpu.uuid.empty(); }

  // Ranks in rising order. A GPU group is the ranks that reduce through one leader, its first: as a rule, a GPU's.
  std::vector<std::vector<Index>> ranks_by_node() const;
  std::vector<std::vector<Index>> ranks_by_gpu() const;
  std::vector<std::vector<Index>> ranks_by_gpu_group() const;
  std::vector<Index> local_ranks() const;

  // The same machine with only the first ranks of each node.
  Machine with_ranks_per_node(Index maximum) const;
  Machine without_gpus() const;
  // As if contexts, cuBLAS and cuDNN took no device memory.
  Machine without_gpu_libraries() const;
};

}  // namespace lockstep
