#pragma once

#include <atomic>

#include "core/types.hpp"

namespace lockstep {

enum class Phase { kCollecting, kLearning, kEvaluating, kSaving, kStarting };

// The watchdog reports a stall when `steps` stops rising.
struct Progress {
  // Lost counts do no harm, so this need not pay for a locked instruction.
  void step() { steps.store(steps.load(std::memory_order_relaxed) + 1, std::memory_order_relaxed); }

  std::atomic<Index> steps = 0;
  std::atomic<bool> waiting = false;
  std::atomic<Phase> phase = Phase::kStarting;
};

// That of the run on this thread. Its watchdog and the CUDA module are given a reference.
inline Progress& progress() {
  thread_local Progress own;
  return own;
}

// Marks a wait for other ranks or for a GPU, which is no stall of this rank's.
class Waiting {
 public:
  explicit Waiting(Progress& shown = progress()) : shown_(shown), nested_(shown.waiting.exchange(true)) {}
  ~Waiting() {
    shown_.step();
    shown_.waiting = nested_;
  }
  Waiting(const Waiting&) = delete;
  Waiting& operator=(const Waiting&) = delete;

 private:
  Progress& shown_;
  bool nested_;
};

}  // namespace lockstep
