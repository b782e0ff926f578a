#include "replay/step_replay.hpp"

#include <algorithm>
#include <numeric>

namespace lockstep {

// Room for a whole window beside the start of the next episode, so that a slot that has had a window always has one.
Index StepReplay::min_rows(const EnvSpec& env_spec, const WindowShape& shape) {
  return shape.before + shape.stride + shape.after + 2 * RecordPacker(env_spec).frames() + 1;
}

StepReplay::StepReplay(const MemoryScope& memory, const EnvSpec& env_spec, Index slots, Index rows,
                       const WindowShape& shape, Bytes compressed_bytes)
    : packer_(env_spec),
      players_(env_spec.spaces().players),
      action_width_(env_spec.spaces().action_width()),
      record_bytes_(env_spec.spaces().record_bytes()),
      ring_{shape,
            rows,
            packer_.frames(),
            memory.saved_host<Index>("written", StateScope::kReplay, {slots}),
            memory.saved_host<std::int32_t>("steps", StateScope::kReplay, {slots, rows}),
            memory.saved_host<std::int32_t>("steps_left", StateScope::kReplay, {slots, rows}),
            memory.saved_host<std::uint8_t>("terminal", StateScope::kReplay, {slots, rows})},
      actions_(memory.saved_host<float>("actions", StateScope::kReplay, {slots, rows, players_ * action_width_})),
      rewards_(memory.saved_host<float>("rewards", StateScope::kReplay, {slots, rows, players_})),
      tree_(memory, slots, rows * shape.agents) {
  if (compressed_bytes > 0) {
    compressed_.emplace(memory, slots, rows, row_bytes(&env_spec), compressed_bytes, min_rows(env_spec, shape));
  } else {
    observations_ =
        memory.saved_host<std::uint8_t>("observations", StateScope::kReplay, {slots, rows, row_bytes(&env_spec)});
  }
}

bool StepReplay::is_shortened() const {
  for (Index slot = 0; slot < slots() && compressed_; ++slot) {
    if (oldest(slot) > ring_.oldest(slot)) return true;
  }
  return false;
}

StepReplay::Window StepReplay::window(Index item) const {
  Window found = ring_.window(item);
  if (!compressed_) return found;
  const Index first = std::max(found.episode.first, oldest(found.slot) + packer_.frames() - 1);
  found.episode = {first, found.episode.end() - first};
  return found;
}

Index StepReplay::rows_written() const { return std::accumulate(ring_.written.begin(), ring_.written.end(), Index{0}); }

std::span<const std::byte> StepReplay::packed(Index slot, Index row, Index player) const {
  const Bytes bytes = packer_.packed_bytes();
  if (compressed_) return compressed_->get(slot, row).subspan(player * bytes, bytes);
  return std::as_bytes(observations_).subspan((at(slot, row) * players_ + player) * bytes, bytes);
}

// Into the row of that age.
void StepReplay::pack(Index slot, Index age, std::span<const std::byte> records) {
  const Index row = newest(slot) - age;
  const Bytes bytes = packer_.packed_bytes();
  const std::span<std::byte> target =
      compressed_ ? compressed_->plain()
                  : std::as_writable_bytes(observations_).subspan(at(slot, row) * players_ * bytes);
  if (compressed_ && age > 0) std::ranges::fill(target, std::byte{0});  // it takes only frames
  for (Index player = 0; player < players_; ++player)
    packer_.pack(records.subspan(player * record_bytes_, record_bytes_), age, target.subspan(player * bytes, bytes));
  if (!compressed_) return;
  const Range lost = compressed_->put(slot, row);
  for (Index gone = lost.first; gone < lost.end(); ++gone) {
    // A row that the ring has already given to a newer one took its window with it.
    if (gone < ring_.oldest(slot)) continue;
    // A slot's first windows have fewer rows before them, and all go with its first row.
    const Index last = gone + ring_.shape.before + packer_.frames() - 1;
    for (Index first = gone == 0 ? 0 : last; first <= last; ++first) mark(slot, first, false, {});
  }
}

void StepReplay::mark(Index slot, Index row, bool drawable, std::span<const float> weights) {
  for (Index agent = 0; agent < ring_.shape.agents; ++agent)
    tree_.set(item(slot, row, agent), drawable ? weights[agent] : 0);
}

void StepReplay::begin(Index slot, std::span<const std::byte> records, std::span<const float> weights) {
  ring_.begin(slot, [&](Index row, bool drawable) { mark(slot, row, drawable, weights); });
  for (Index age = packer_.frames() - 1; age >= 0; --age) pack(slot, age, records);
}

bool StepReplay::add(Index slot, std::span<const float> actions, std::span<const float> rewards,
                     std::span<const std::byte> next, Ending ending, std::span<const float> weights) {
  const Index row = newest(slot);
  std::ranges::copy(actions, &actions_[at(slot, row) * players_ * action_width_]);
  std::ranges::copy(rewards, &rewards_[at(slot, row) * players_]);
  // Nothing is learned from the frames of a terminal observation.
  if (ending != Ending::kTerminated && packer_.frames() > 1) {
    for (Index player = 0; player < players_; ++player) {
      packer_.check_follows(next.subspan(player * record_bytes_, record_bytes_), packed(slot, row, player));
    }
  }
  const bool completed =
      ring_.add(slot, ending, [&](Index first, bool drawable) { mark(slot, first, drawable, weights); });
  pack(slot, 0, next);
  return completed;
}

void StepReplay::prefetch(Index item) const {
  const Index place = item / ring_.shape.agents;
  __builtin_prefetch(&ring_.steps[place]);
  __builtin_prefetch(&ring_.steps_left[place]);
  __builtin_prefetch(&ring_.terminal[place]);
  __builtin_prefetch(&rewards_[place * players_]);
  __builtin_prefetch(&actions_[place * players_ * action_width_]);
  if (!compressed_) __builtin_prefetch(&observations_[place * players_ * packer_.packed_bytes()]);
}

void StepReplay::read(Index slot, Index row, Index player, std::span<std::byte> record) const {
  for (Index age = 0; age < packer_.frames(); ++age) packer_.unpack(packed(slot, row - age, player), age, record);
}

}  // namespace lockstep
