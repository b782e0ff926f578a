#pragma once

#include <deque>

#include "rollout/group_rollout.hpp"
#include "rollout/opponent_pool.hpp"

namespace lockstep {

// Steps environments of several agents, and keeps a trajectory for each group.
class MultiAgentCollector {
 public:
  // `settings` outlives it.
  MultiAgentCollector(const MemoryScope& memory, VectorEnv& envs, const AgentSettings& settings,
                      const TrajectorySpec& spec);

  // For each of the settings' groups in turn. `memory` is its learner's.
  const Trajectory& add_group(const MemoryScope& memory, const Actor& actor);

  // As those of Collector. `job_step` counts the steps of all slots before this iteration.
  void capture(Device& device, GraphCapturer& capturer, const EpisodeKeys& keys);
  void warm_up(Device& device);
  void collect(Device& device, Index iteration, Index job_step);
  void upload_trajectories(Device& learning) const;

  // Adds each group's mean returns in the episodes that ended since the last call, leaving out the pool's play.
  void take_returns(std::span<InfoTotal> totals);

 private:
  void draw_sides(Index slot, Index step);
  void start_step(Device& device, Index slot_group, Index step);
  void send_step(Range slots);
  void receive_step(Device& device, Range slots);
  void count_returns(Index slot);

  VectorEnv& envs_;
  const AgentSettings& settings_;
  TrajectorySpec spec_;
  std::span<Side> sides_;  // [slots, agents]
  std::deque<GroupRollout> rollouts_;
  std::deque<OpponentPool> pools_;  // empty without self-play
  std::vector<std::optional<Network::FrozenWeights>> frozen_;
  std::span<InfoTotal> returns_;
};

// The mean over those of `agents` who took part on that side; empty if none did.
std::optional<double> mean_return(const VectorEnv& envs, Index slot, std::span<const Index> agents,
                                  std::span<const Side> sides, Side side);

}  // namespace lockstep
