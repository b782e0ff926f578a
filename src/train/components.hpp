#pragma once

#include <memory>
#include <optional>

#include "checkpoint/state_files.hpp"
#include "eval/evaluator.hpp"
#include "plan/planner.hpp"
#include "rollout/multi_agent_collector.hpp"
#include "train/group_metrics.hpp"
#include "train/overlap.hpp"

namespace lockstep {

class InitialPolicy;

struct Counters {
  Index step = 0;
  Index iteration = 0;
  Index updates = 0;
  Index episodes = 0;
  Index best_step = -1;  // of the best evaluation, if there has been one
  double best_return = 0;

  std::optional<Index> best() const { return best_step < 0 ? std::nullopt : std::optional(best_step); }
  void forget_best() { best_step = -1; }
};

// The policy of one group of agents, or of the only agent, and its learner.
struct TrainedGroup {
  TrainedGroup(MemoryScope group_memory, const PolicyDescription& description, const Settings& settings,
               const RankShard& shard);

  Policy& acting_policy() { return policy_on_host ? *policy_on_host : policy; }

  MemoryScope memory;
  Policy policy;
  std::unique_ptr<Policy> policy_on_host;  // a copy to act with, under actors.device: cpu on a GPU
  std::unique_ptr<Learner> learner;
};

// Everything of a training rank that holds memory or state. Constructing it only declares.
struct Components {
  Components(const MemoryScope& memory, const Settings& run_settings, const RankShard& shard);
  Components(const Components&) = delete;
  Components& operator=(const Components&) = delete;

  // Of the networks that have layers.
  std::vector<Graph> graphs() const;
  std::vector<const TrainState*> networks() const;
  std::vector<Index> all_reduce_lengths() const;

  GpuPaths paths() const { return groups.front().policy.network().limits().paths; }
  // Fills in the paths that follow from the networks, the algorithm and the environment.
  void report_paths(GpuPaths& paths) const;
  // Which way a GPU simulator's arrays take, and why. Empty for any other environment.
  std::string describe_gpu_arrays(const RankShard& shard) const;
  // Empty unless `auto` chose to overlap.
  std::string describe_overlap() const;
  void open_environments(ThreadPool& threads, Device& device);
  // The resident memory of the environments' processes.
  Bytes process_bytes();
  // Initial weights, drawn or from network.init_from, and the first episodes. On the first rank it returns what was
  // taken from there.
  std::string start(Device& device, const Group& world);
  // Returns whether the checkpoint had the replay, if there is one.
  bool restore(Device& device, const Path& checkpoint, const ModelHeader& header, const StateList& state);

  // Brings the policy that acts on runtime.acting up to date.
  void sync_acting_policy(const Runtime& runtime);
  // The graphs whose trials change state. They leave device memory in need of zeroing.
  void capture_before_start(const Runtime& runtime, GraphCapturer& capturer);
  void warm_up(const Runtime& runtime, GraphCapturer& capturer);
  void collect(const Runtime& runtime, Index iteration);
  UpdateStats learn(const Runtime& runtime, const Position& position);
  // Those of env.metrics, and then each group's returns.
  void take_totals(std::span<InfoTotal> totals);

  const Settings& settings;
  Counters counters;
  std::deque<TrainedGroup> groups;
  Overlap overlap;
  VectorEnv envs;
  // It has one of these two.
  std::optional<Collector> collector;
  std::optional<MultiAgentCollector> multi_agent_collector;
  std::optional<Evaluator> evaluator;
  StateFiles files;
  std::span<float> initial_tensor;  // on the first rank only

 private:
  // `source` is null for random weights, and on every rank but the first.
  void set_weights(Device& device, const Group& world, const TrainState& state, Index number,
                   const InitialPolicy* source) const;
  std::string start_group(Device& device, const Group& world, TrainedGroup& group, Index& networks) const;
  Actor actor(TrainedGroup& group, const RankShard& shard);
  void sync_policies(Device& device);

  GroupMetrics metrics_;
};

MemoryNeeds declare_training_rank(const Settings& settings, const Machine& machine, const RankShard& shard);

inline constexpr Planner kTrainingPlanner(declare_training_rank);

}  // namespace lockstep
