#pragma once

#include "env/agent_groups.hpp"
#include "env/environment.hpp"

namespace lockstep {

// Moves observations from a slot's buffers to the records of some of its agents, and their actions back.
class AgentRecords {
 public:
  // `own` are the spaces of a group of these agents, now or when its policy was trained. An entry for which the
  // environment has no source stays zero.
  AgentRecords(const Spaces& joint, const Spaces& own, const std::vector<Index>& agents);

  Index members() const { return std::ssize(members_); }
  Index agent(Index member) const { return members_[member].agent; }

  // What it sees now: zeros, if it is absent.
  void write(const StepBuffers& buffers, Index slot, Index member, std::span<std::byte> record) const;
  // What the last step led to, for one whose episode it ended.
  void write_final(const StepBuffers& buffers, Index slot, Index member, std::span<std::byte> record) const;
  void deliver(std::span<const float> action, Index slot, Index member, std::span<float> joint_actions) const;

 private:
  // Bytes that are copied if their owner is present. Without a source, one byte is set to 1.
  struct Part {
    Bytes target = 0;
    Index owner = 0;
    Bytes source = -1;
    Bytes bytes = 0;
  };
  struct Member {
    Index agent = 0;
    Index action_column = 0;
    std::vector<Part> parts = {};
    std::vector<Range> open_masks = {};  // those that the environment does not give
  };

  Member lay_out(const Spaces& joint, const Spaces& own, Index agent, Index member) const;
  template <class IsPresent>
  void gather(std::span<const std::byte> joint_records, Index slot, const Member& member, IsPresent is_present,
              std::span<std::byte> record) const;

  Index agent_count_;
  bool end_together_;
  Bytes slot_bytes_;
  Index slot_actions_;
  std::vector<Index> kinds_;
  Bytes acting_flag_ = -1;  // -1 for none
  Range masks_;
  std::vector<Member> members_;
};

inline AgentStatus status_of(const StepBuffers& buffers, Index agent_row) {
  return buffers.agent_statuses.empty() ? AgentStatus::kActing : buffers.agent_statuses[agent_row];
}

}  // namespace lockstep
