#pragma once

#include <condition_variable>
#include <mutex>
#include <thread>

#include "core/stopwatch.hpp"
#include "distributed/node_watch.hpp"
#include "distributed/shared_pages.hpp"

namespace lockstep {

// Ends a job in which a rank has died or stopped making progress, and names it once.
//
// A thread of each rank watches that rank's progress, the thread of the next rank on its node, and through a NodeWatch
// the next node. None of this calls MPI, which is what hangs, and whose support for threads costs some sites their fast
// network.
class Watchdog {
 public:
  // Every rank calls it.
  Watchdog(const Group& world, double timeout_seconds);
  // If the error that is leaving follows from a loss that has been reported, this ends the process in silence.
  ~Watchdog();
  Watchdog(const Watchdog&) = delete;
  Watchdog& operator=(const Watchdog&) = delete;

  // Every rank calls it when training starts, by which time there is a folder that all nodes see.
  void watch_nodes(const Group& world, const Path& run);

 private:
  struct Heartbeat;
  // How long a number has stood still.
  struct StallTimer {
    double seconds_at(Index now) {
      if (std::exchange(last, now) != now) since_change.restart();
      return since_change.seconds();
    }

    Index last = 0;
    AwakeStopwatch since_change;
  };

  std::span<Heartbeat> heartbeats() const;
  void watch();
  void poll_next_rank();
  void wait_for_other_report() const;
  [[noreturn]] void end_job(const LostRank& lost, const char* what) const;

  const Progress& progress_ = progress();  // of the thread that constructs it
  Group node_;
  int rank_;
  double timeout_seconds_;
  double stall_seconds_;
  SharedPages pages_;
  bool trains_with_others_ = false;
  std::unique_ptr<NodeWatch> nodes_;
  StallTimer own_;
  StallTimer next_rank_;
  Index polls_since_death_ = 0;
  std::mutex mutex_;
  std::condition_variable stop_signal_;
  bool stopping_ = false;
  std::thread thread_;
};

}  // namespace lockstep
