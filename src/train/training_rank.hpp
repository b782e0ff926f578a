#pragma once

#include <memory>
#include <optional>

#include "device/rank_memory.hpp"
#include "runtime/hardware.hpp"
#include "train/components.hpp"
#include "train/resume.hpp"

namespace lockstep {

// A rank's devices, memory and components, ready to train. Every rank constructs one.
class TrainingRank {
 public:
  // Places the rank, plans, allocates, loads or draws the weights, and warms up. Nothing is allocated until the plan
  // has shown that the job fits. It completes `settings` with what it finds.
  TrainingRank(const Group& world, Console& console, Settings& settings, const std::optional<ResumePoint>& resume);

  Hardware& hardware() { return hardware_; }
  const Plan& plan() const { return plan_; }
  Components& components() { return components_.value(); }
  const StateList& state() const { return memory_->state(); }

 private:
  void announce_plan();
  void announce_restarts();
  void announce_precision();
  void announce_gpu_paths();
  void allocate();
  void try_paths_in_place(PathChoice& choice);
  void warm_up();
  void check_gpu_budget();

  const Group& world_;
  Console& console_;
  const Settings& settings_;
  const std::optional<ResumePoint>& resume_;
  Hardware hardware_;
  Plan plan_;
  GraphCapturer capturer_{false};
  std::unique_ptr<RankMemory> memory_;
  std::optional<ThreadPool> threads_;
  std::optional<Components> components_;
};

}  // namespace lockstep
