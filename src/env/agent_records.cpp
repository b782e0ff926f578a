#include "env/agent_records.hpp"

#include <algorithm>

namespace lockstep {

AgentRecords::AgentRecords(const Spaces& joint, const Spaces& own, const std::vector<Index>& agents)
    : agent_count_(joint.agent_count()),
      end_together_(joint.agents.empty()),
      slot_bytes_(joint.players * joint.record_bytes()),
      slot_actions_(joint.players * joint.action_width()),
      kinds_(kinds_of_agents(joint)),
      masks_{own.mask_offset(0), own.mask_offset(std::ssize(own.actions)) - own.mask_offset(0)} {
  const Index flag = own.find_entry(kActingEntry);
  if (flag >= 0 && spaces_of(joint, agents_of(joint)[agents.front()]).find_entry(kActingEntry) < 0)
    acting_flag_ = own.entry_offset(flag);
  for (const Index agent : agents) members_.push_back(lay_out(joint, own, agent, std::ssize(members_)));
}

AgentRecords::Member AgentRecords::lay_out(const Spaces& joint, const Spaces& own, Index agent, Index member) const {
  const std::vector<AgentSpec> all = agents_of(joint);
  const AgentSpec& self = all[agent];
  const Bytes record_bytes = joint.record_bytes();
  Member laid_out{agent, self.player * joint.action_width()};
  const auto copy = [&](const std::string& name, Index owner, Index entry) {
    const Index target = own.find_entry(name);
    const ObservationEntry& source = joint.observations[entry];
    if (target < 0 || own.observations[target].shape != source.shape || own.observations[target].type != source.type)
      return;
    laid_out.parts.push_back({own.entry_offset(target), owner,
                              all[owner].player * record_bytes + joint.entry_offset(entry),
                              element_count(source.shape) * size_of(source.type)});
  };
  const auto flag = [&](std::string_view name, Index owner, Index place) {
    const Index target = own.find_entry(name);
    if (target >= self.entries.count && place < element_count(own.observations[target].shape))
      laid_out.parts.push_back({own.entry_offset(target) + place, owner});
  };
  const auto copy_entries = [&](const std::string& prefix, Index owner) {
    for (Index entry = all[owner].entries.first; entry < all[owner].entries.end(); ++entry)
      copy(prefix + own_name(joint, all[owner], joint.observations[entry].name), owner, entry);
  };

  copy_entries("", agent);
  flag(kAgentIdEntry, agent, member);
  for (const Index entry : global_entries(joint)) copy(joint.observations[entry].name, agent, entry);
  if (const std::string present = fmt::format("{}.present", kOthersEntry); own.find_entry(present) >= 0) {
    for (Index place = 0; const Index other : other_agents(kinds_, agent)) {
      copy_entries(fmt::format("{}.{}.", kOthersEntry, place), other);
      flag(present, other, place++);
    }
  }
  for (Index head = 0; head < self.heads.count; ++head) {
    const Index source = self.heads.first + head;
    if (!own.actions[head].masked) continue;
    if (joint.actions[source].masked) {
      laid_out.parts.push_back({own.mask_offset(head), agent, self.player * record_bytes + joint.mask_offset(source),
                                own.actions[head].size});
    } else {
      laid_out.open_masks.push_back({own.mask_offset(head), own.actions[head].size});
    }
  }
  for (Index head = 0; head < self.heads.first; ++head) laid_out.action_column += joint.actions[head].width();
  return laid_out;
}

template <class IsPresent>
void AgentRecords::gather(std::span<const std::byte> joint_records, Index slot, const Member& member,
                          IsPresent is_present, std::span<std::byte> record) const {
  std::ranges::fill(record, std::byte{0});
  for (const Part& part : member.parts) {
    if (!is_present(part.owner)) continue;
    if (part.source < 0) {
      record[part.target] = std::byte{1};
    } else {
      std::copy_n(&joint_records[slot * slot_bytes_ + part.source], part.bytes, &record[part.target]);
    }
  }
  for (const Range mask : member.open_masks) std::fill_n(&record[mask.first], mask.count, std::byte{1});
}

void AgentRecords::write(const StepBuffers& buffers, Index slot, Index member, std::span<std::byte> record) const {
  const auto status = [&](Index agent) { return status_of(buffers, slot * agent_count_ + agent); };
  gather(
      buffers.observations, slot, members_[member], [&](Index agent) { return status(agent) != AgentStatus::kAbsent; },
      record);
  if (acting_flag_ < 0) return;
  if (status(agent(member)) == AgentStatus::kActing) {
    record[acting_flag_] = std::byte{1};
    return;
  }
  std::fill_n(&record[masks_.first], masks_.count, std::byte{0});
  record[masks_.first] = std::byte{1};
}

// The statuses of a slot that has restarted tell nothing of the episode before, but its endings do.
void AgentRecords::write_final(const StepBuffers& buffers, Index slot, Index member,
                               std::span<std::byte> record) const {
  const bool has_restarted = buffers.terminated[slot] != 0 || buffers.truncated[slot] != 0;
  const auto is_present = [&](Index agent) {
    const Index row = slot * agent_count_ + agent;
    if (end_together_ || buffers.agent_endings[row] == Ending::kTruncated) return true;
    return !has_restarted && status_of(buffers, row) != AgentStatus::kAbsent;
  };
  gather(has_restarted ? buffers.final_observations : buffers.observations, slot, members_[member], is_present, record);
  if (acting_flag_ >= 0 && is_present(agent(member))) record[acting_flag_] = std::byte{1};
}

void AgentRecords::deliver(std::span<const float> action, Index slot, Index member,
                           std::span<float> joint_actions) const {
  std::ranges::copy(action, &joint_actions[slot * slot_actions_ + members_[member].action_column]);
}

}  // namespace lockstep
