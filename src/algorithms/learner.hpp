#pragma once

#include <deque>
#include <span>
#include <string>

#include "algorithms/schedule.hpp"
#include "distributed/reducer.hpp"
#include "metrics/metric.hpp"
#include "nn/optimizer_step.hpp"
#include "rollout/collector.hpp"

namespace lockstep {

// What a rank computes and communicates with.
struct Runtime {
  Device& device;
  const Group& world;
  Reducer& reducer;
  Device& acting = device;  // another under actors.device: cpu
};

struct UpdateStats {
  Index updates = 0;
  std::span<const Metric> metrics;  // the same on every rank, and valid until the next call of learn()
  std::string_view warning = {};    // likewise; only the first of a run is shown
};

// What a learner is made with. All of it outlives the learner.
struct LearnerContext {
  MemoryScope memory;
  Policy& policy;
  Collector& collector;
  std::uint64_t seed = 0;
};

// The same for one that learns from a trajectory alone, which may be a group's.
struct RolloutContext {
  MemoryScope memory;
  Policy& policy;
  const Trajectory& trajectory;
  std::uint64_t seed = 0;
  Index members = 1;  // the trajectory's rows for each slot
};

// One rank's part of an algorithm. It observes the collector's steps, and every rank makes the same calls.
// A constructor only declares memory, and must not touch it.
class Learner : public StepObserver {
 public:
  // The policy's comes first.
  const std::deque<TrainState>& networks() const { return networks_; }
  // The floats of each allreduce that its updates make.
  std::vector<Index> all_reduce_lengths() const;

  // Before the networks have any weights.
  void capture_optimizer_steps(Device& device, GraphCapturer& capturer);
  // Likewise, with graphs on, so its trials may take real steps. All device memory is zeroed afterwards.
  virtual void capture_updates(const Runtime& /*runtime*/, GraphCapturer& /*capturer*/) {}
  // For a learner whose gradient the fused kernels compute: that of made-up samples, which the start-up check compares.
  virtual DeviceSpan<const float> queue_trial_gradient(Device& /*device*/) { return {}; }
  // Says which of the paths that depend on the algorithm it has taken. They arrive empty.
  virtual void report_paths(GpuPaths& /*paths*/) const {}
  // Once the networks have their initial weights, or in its place once a checkpoint has been loaded.
  void start(Device& device) const;
  virtual void resume() {}
  // Goes through an update without changing any state, so that libraries take their memory now, and captures CUDA
  // graphs of what it can.
  virtual void warm_up(const Runtime& runtime, GraphCapturer& capturer) = 0;
  // After each rollout.
  virtual UpdateStats learn(const Runtime& runtime, const Position& position) = 0;

 protected:
  enum class Target { kNone, kKept };

  // Before all the networks are added, in this order. On a GPU they then have one gradient buffer, and those that step
  // together one allreduce, which also covers any network between them.
  void share_gradient_buffer(const MemoryScope& memory, const std::vector<const Network*>& networks);
  // `name` is empty for the policy's network. Another has been declared in memory.within(name).
  TrainState& add_network(const MemoryScope& memory, const std::string& name, const Network& network,
                          const OptimizerSettings& optimizer, Target target);
  // Networks that step together. An algorithm that updates some less often than others has several of these.
  const OptimizerStep& add_optimizer_step(std::vector<TrainState*> networks, TargetSchedule targets = {});
  // Sums the networks' gradients over all ranks, and steps their optimisers.
  static void apply_gradients(const Runtime& runtime, const OptimizerStep& step);
  // For capture_updates(): `repeats` whole updates, from random weights and at a learning rate of their own.
  GraphCapturer::Trial trial_of_updates(Device& device, std::function<void()> update, Index repeats);
  // Starts a run of updates of every network, at this share of its optimiser's first learning rate.
  void begin_updates(Device& device, double rate_share, Halt halt = Halt::kNone);
  // Waits for the updates so far. Throws on every rank if they stopped at a gradient that is not finite.
  static const UpdateControl& finish_updates(Device& device, TrainState& network);
  // The same for every network, in two halves with a wait for the device between them.
  void download_outcomes(Device& device);
  void check_outcomes() const;

  // Shown once, after the iteration.
  void warn(std::string text);
  const std::string& warning() const { return warning_; }

 private:
  std::deque<TrainState> networks_;
  std::deque<OptimizerStep> optimizer_steps_;
  DeviceSpan<float> shared_totals_;
  Index next_totals_ = 0;  // in that buffer
  std::string warning_;
};

}  // namespace lockstep
