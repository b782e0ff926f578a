#include "replay/step_replay.hpp"

#include <algorithm>
#include <numeric>

namespace lockstep {

// Room for a whole window beside the start of the next episode, so that a slot that has had a window always has one.
Index StepReplay::min_rows(const EnvSpec& env_spec, const WindowShape& shape) {
  return shape.before + shape.stride + shape.after + 2 * RecordPacker(env_spec).frames() + 1;
}

StepReplay::StepReplay(const MemoryScope& memory, const EnvSpec& env_spec, Index slots, Index rows,
                       const WindowShape& shape)
    : packer_(env_spec),
      shape_(shape),
      rows_(rows),
      players_(env_spec.spaces().players),
      action_width_(env_spec.spaces().action_width()),
      record_bytes_(env_spec.spaces().record_bytes()),
      written_(memory.saved_host<Index>("written", StateScope::kReplay, {slots})),
      observations_(memory.saved_host<std::uint8_t>("observations", StateScope::kReplay,
                                                    {slots, rows, players_ * packer_.packed_bytes()})),
      actions_(memory.saved_host<float>("actions", StateScope::kReplay, {slots, rows, players_ * action_width_})),
      rewards_(memory.saved_host<float>("rewards", StateScope::kReplay, {slots, rows, players_})),
      steps_(memory.saved_host<std::int32_t>("steps", StateScope::kReplay, {slots, rows})),
      steps_left_(memory.saved_host<std::int32_t>("steps_left", StateScope::kReplay, {slots, rows})),
      terminal_(memory.saved_host<std::uint8_t>("terminal", StateScope::kReplay, {slots, rows})),
      tree_(memory, slots, rows * shape.agents) {}

Index StepReplay::rows_written() const { return std::accumulate(written_.begin(), written_.end(), Index{0}); }

Index StepReplay::first_incomplete(Index slot) const {
  if (!is_in_episode(slot)) return written_[slot];
  return newest(slot) - std::min(step_of(slot, newest(slot)), shape_.after - 1);
}

std::span<std::byte> StepReplay::packed(Index slot, Index row, Index player) const {
  const Bytes bytes = packer_.packed_bytes();
  return std::as_writable_bytes(observations_).subspan((at(slot, row) * players_ + player) * bytes, bytes);
}

void StepReplay::append(Index slot, std::span<const std::byte> records, Index age, Index step) {
  const Index row = written_[slot]++;
  // The oldest window may depend on the row that this one replaces.
  for (Index agent = 0; agent < shape_.agents; ++agent)
    tree_.set(item(slot, row + shape_.before + packer_.frames() - 1, agent), 0);
  for (Index player = 0; player < players_; ++player) {
    packer_.pack(records.subspan(player * record_bytes_, record_bytes_), age, packed(slot, row, player));
  }
  steps_[at(slot, row)] = static_cast<std::int32_t>(step);
  steps_left_[at(slot, row)] = kOpen;
  terminal_[at(slot, row)] = 0;
}

bool StepReplay::complete(Index slot, Index row, std::span<const float> weights) {
  if (step_of(slot, row) % shape_.stride != 0) return false;
  for (Index agent = 0; agent < shape_.agents; ++agent) tree_.set(item(slot, row, agent), weights[agent]);
  return true;
}

void StepReplay::finish(Index slot, Ending ending, std::span<const float> weights) {
  const Index last = newest(slot);
  const Index steps = std::min(step_of(slot, last), rows_ - 1);
  terminal_[at(slot, last)] = ending == Ending::kTerminated ? 1 : 0;
  for (Index left = 0; left <= steps; ++left) {
    steps_left_[at(slot, last - left)] = static_cast<std::int32_t>(left);
    if (left > 0 && left < shape_.after) complete(slot, last - left, weights);
  }
}

void StepReplay::begin(Index slot, std::span<const std::byte> records, std::span<const float> weights) {
  if (is_in_episode(slot)) finish(slot, Ending::kTruncated, weights);
  for (Index age = packer_.frames() - 1; age >= 0; --age) append(slot, records, age, -age);
}

bool StepReplay::add(Index slot, std::span<const float> actions, std::span<const float> rewards,
                     std::span<const std::byte> next, Ending ending, std::span<const float> weights) {
  const Index row = newest(slot);
  const Index step = step_of(slot, row) + 1;
  std::ranges::copy(actions, &actions_[at(slot, row) * players_ * action_width_]);
  std::ranges::copy(rewards, &rewards_[at(slot, row) * players_]);
  // Nothing is learned from the frames of a terminal observation.
  if (ending != Ending::kTerminated) {
    for (Index player = 0; player < players_; ++player) {
      packer_.check_follows(next.subspan(player * record_bytes_, record_bytes_), packed(slot, row, player));
    }
  }
  append(slot, next, 0, step);
  const bool completed = step >= shape_.after && complete(slot, row + 1 - shape_.after, weights);
  if (ending != Ending::kNone) finish(slot, ending, weights);
  return completed || ending != Ending::kNone;
}

StepReplay::Window StepReplay::window(Index item) const {
  const Index place = item / shape_.agents;
  const Index slot = place / rows_;
  const Index first = newest(slot) - (newest(slot) - place % rows_) % rows_;
  const Index last = steps_left_[place] == kOpen ? newest(slot) : first + steps_left_[place];
  const Index oldest = std::max(first - steps_[place], newest(slot) - rows_ + packer_.frames());
  const Index steps = std::min(shape_.after, last - first);
  return {
      slot, item % shape_.agents, first, steps, terminal_[at(slot, first + steps)] != 0, {oldest, last + 1 - oldest}};
}

void StepReplay::prefetch(Index item) const {
  const Index place = item / shape_.agents;
  __builtin_prefetch(&steps_[place]);
  __builtin_prefetch(&steps_left_[place]);
  __builtin_prefetch(&terminal_[place]);
  __builtin_prefetch(&rewards_[place * players_]);
  __builtin_prefetch(&actions_[place * players_ * action_width_]);
  __builtin_prefetch(&observations_[place * players_ * packer_.packed_bytes()]);
}

void StepReplay::read(Index slot, Index row, Index player, std::span<std::byte> record) const {
  for (Index age = 0; age < packer_.frames(); ++age) packer_.unpack(packed(slot, row - age, player), age, record);
}

}  // namespace lockstep
