#pragma once

#include <array>
#include <functional>
#include <string>

#include "core/progress.hpp"
#include "distributed/group.hpp"
#include "memory/plan.hpp"

namespace lockstep {

// Follows memory that grows outside the arenas, as a leaking environment's does, and tells when a node is about to
// reach its limit.
class MemoryWatch {
 public:
  // `process_bytes` reads the memory of the processes that the rank has started, which counts as its own.
  MemoryWatch(const Plan& plan, Index rank, Group node, std::function<Bytes()> process_bytes);

  Bytes resident() const { return resident_; }

  // Counts the growth since the last call towards this phase.
  void finish(Phase phase);
  // Whether the node's limit might be reached before the next check but one. All ranks of the node call it.
  bool node_is_near_limit();
  // The same from this rank's growth alone, and cheap enough for every step. Once true, both stay true.
  bool rank_is_near_limit();

  // Names the rank and the phase that grew most. Every rank calls it.
  std::string describe_growth(const Group& world, const std::string& environment) const;

 private:
  Bytes measure() const { return meter_.read().resident + process_bytes_(); }

  ResidentMeter meter_;
  std::function<Bytes()> process_bytes_;
  Group node_;
  HostLimit limit_;
  Bytes headroom_;
  Bytes start_;
  Bytes resident_;
  std::array<Bytes, 4> growth_{};
  Bytes growth_at_last_check_ = 0;
  Bytes node_growth_ = 0;
  Bytes largest_jump_ = 0;
  double next_measurement_ = 0;
  bool near_limit_ = false;
};

}  // namespace lockstep
