#pragma once

#include <array>
#include <functional>

#include "env/agent_records.hpp"
#include "rollout/actor.hpp"

namespace lockstep {

// Who chooses an agent's actions in an episode.
enum class Side : std::uint8_t { kOwn, kOpponent };

// A policy that acts for some agents of every slot: row = slot * members + member. It runs on all rows, so that its
// shapes never change, but a row's recurrent state moves on only with its agent's turns.
class GroupActor {
 public:
  // What a trajectory wants of a step.
  struct Keeping {
    bool head_outputs = false;
    bool values = false;
    // Queued once the policy has run for these rows, and before their states move on.
    std::function<void(Device&, Range)> store = {};
  };

  // It plays the agents for which `sides`, [slots, agents], has `side`.
  GroupActor(const Actor& actor, const std::vector<Index>& agents, std::span<const Side> sides, Side side,
             Keeping keeping);
  GroupActor(const GroupActor&) = delete;
  GroupActor& operator=(const GroupActor&) = delete;

  const Policy& policy() const { return policy_; }
  const AgentRecords& records() const { return records_; }
  Range rows_of(Range slots) const { return {slots.first * members_, slots.count * members_}; }
  // Of the environment's arrays that have a value for each agent.
  Index agent_row(Index row) const { return row / members_ * agents_ + records_.agent(row % members_); }
  // After observe(): whether the row's agent takes a turn of this policy's.
  bool acts(Index row) const { return acting_rows_.host[row] >= 0; }
  // For a recurrent policy, within Keeping::store: each row's own number if so, and otherwise -1.
  DeviceSpan<const Index> acting_rows() const { return acting_rows_.device; }
  DeviceSpan<std::byte> observations() const { return observations_.device; }
  DeviceSpan<float> states() const { return states_; }
  const PolicyOutputs& outputs() const { return outputs_; }

  bool captures() const { return captures_; }
  // Before the policy has weights. `results` are what Keeping::store writes.
  void capture(Device& device, GraphCapturer& capturer, const std::vector<DeviceSpan<std::byte>>& results = {});
  void warm_up(Device& device) const;

  // The three parts of a step of one of the environment's groups of slots, with a wait before the last.
  void observe(Device& device, Range slots) const;
  void queue_actions(Device& device, Index slot_group, ActMode mode, Index step) const;
  void deliver(Range slots) const;
  // After observe() of all slots, in place of the other two.
  void upload_observations(Device& device) const { observations_.upload(device); }

 private:
  template <class Span>
  Span part(Span all, Range rows) const {
    const Index width = static_cast<Index>(all.size()) / rows_;
    return all.subspan(rows.first * width, rows.count * width);
  }
  bool plays(Index row) const { return sides_[agent_row(row)] == side_; }
  void queue(Device& device, Index slot_group, ActMode mode) const;

  Policy& policy_;
  VectorEnv& envs_;
  AgentRecords records_;
  std::span<const Side> sides_;
  Side side_;
  Keeping keeping_;
  Index members_;
  Index agents_;
  Index rows_;
  bool steps_while_waiting_;  // as R2D2's policies do
  bool captures_;
  Staged<std::byte> observations_;
  Staged<Index> acting_rows_;
  Staged<Index> steps_;  // for each group of slots, so that a graph serves any
  PolicyOutputs outputs_;
  std::span<float> host_actions_;
  DeviceSpan<float> states_;
  Staged<std::uint8_t> cleared_;
  std::array<CapturedGraph, VectorEnv::kMaxGroups> graphs_;
};

}  // namespace lockstep
