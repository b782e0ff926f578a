#pragma once

#include <future>
#include <memory>
#include <optional>
#include <string>

#include "core/files.hpp"
#include "core/progress.hpp"
#include "distributed/group.hpp"

namespace lockstep {

// A rank as a report of its loss names it.
struct LostRank {
  int rank = 0;
  std::string host;
  Phase phase = Phase::kStarting;
};

// How nodes watch each other without MPI: the first rank of each keeps writing a file that the node before it reads.
// A file system can hang, so only threads of its own touch the files, and no caller waits long for them.
class NodeWatch {
 public:
  static constexpr double kFileSeconds = 1;  // the longest such wait

  // Every rank calls it, with a folder that all nodes see.
  NodeWatch(const Group& world, const Group& node, const Path& folder, double timeout_seconds);
  ~NodeWatch();
  NodeWatch(const NodeWatch&) = delete;
  NodeWatch& operator=(const NodeWatch&) = delete;

  // What this rank is doing, for a report by the node that watches it.
  void set_phase(Phase phase);
  // The first rank of the next node, if it has been silent for about `timeout_seconds`.
  std::optional<LostRank> silent_neighbour() const;

  // Whether the caller is the first in the job to report a loss. In doubt it is: two reports are better than none.
  bool claim_report() const;
  bool is_reported() const;

 private:
  struct Listener;

  Path claim_;
  std::shared_ptr<Listener> listener_;  // on the first rank of a node
  std::promise<void> stop_signal_;
  std::future<void> listening_;
};

}  // namespace lockstep
