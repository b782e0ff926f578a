#include "env/builtin/hanabi/batch.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>

#include "core/error.hpp"

namespace lockstep::hanabi {

Batch::Batch(const MemoryScope& memory, Index slots, const StepBuffers& buffers, const Options& options)
    : options_(options),
      records_(options),
      buffers_(buffers),
      under_way_(std::as_writable_bytes(
          memory.saved_host<std::uint8_t>("record", StateScope::kSharded, {slots, records_.encoded_bytes()}))),
      episodes_(memory.saved_host<Index>("episodes", StateScope::kSharded, {slots})),
      tables_(memory.host<Table>("tables", {slots})),
      finished_(memory.host<std::byte>("finished_record", {slots, records_.encoded_bytes()})) {}

void Batch::reset(const EpisodeKeys& keys) {
  keys_ = keys;
  std::ranges::fill(episodes_, 0);
  for (Index slot = 0; slot < std::ssize(tables_); ++slot) deal(slot);
  resume(keys);
}

void Batch::resume(const EpisodeKeys& keys) {
  keys_ = keys;
  std::ranges::fill(finished_, std::byte{0});
  for (Index slot = 0; slot < std::ssize(tables_); ++slot) {
    tables_[slot] = records_.restore(record_in(under_way_, slot), is_training());
    start_turn(slot);
  }
}

void Batch::send(Range slots) {
  threads_->for_parts(slots, kSlotsPerThread, [this](Range part) {
    for (Index slot = part.first; slot < part.end(); ++slot) step(slot);
  });
}

void Batch::encode_episode(Index slot, std::span<std::byte> record) const {
  if (!is_training() && options_.max_turns > 0)
    fail("a Hanabi game of evaluation has no record, because records are played again under env.options.max_turns");
  const std::span<const std::byte> finished = record_in(finished_, slot);
  if (record.size() != finished.size())
    fail("the record of a Hanabi game takes {} bytes, not {}", finished.size(), record.size());
  if (records_.length(finished) == 0) fail("slot {} has not finished a Hanabi game", keys_.first_slot + slot);
  std::ranges::copy(finished, record.begin());
}

void Batch::deal(Index slot) {
  Random random(keys_.seed, keys_.purpose, keys_.first_slot + slot, episodes_[slot]++);
  records_.deal(random, is_training(), record_in(under_way_, slot));
}

Index Batch::checked_action(Index slot, Index seat, std::span<const float> actions, const char* what) const {
  const Table& table = tables_[slot];
  const Index no_op = options_.variant.no_op();
  const auto is_legal = [&](Index id) { return seat == table.game.mover() ? table.allows(id) : id == no_op; };
  const float chosen = actions[slot * options_.variant.players + seat];
  const bool is_an_id = chosen >= 0 && chosen <= static_cast<float>(no_op) && chosen == std::floor(chosen);
  if (is_an_id && is_legal(static_cast<Index>(chosen))) return static_cast<Index>(chosen);
  std::vector<Index> legal;
  for (Index id = 0; id <= no_op; ++id) {
    if (is_legal(id)) legal.push_back(id);
  }
  fail("at turn {} of the Hanabi game in slot {}, player {} chose the illegal {} {}; its mask allows {}",
       table.game.turns(), keys_.first_slot + slot, seat, what, chosen, fmt::join(legal, ", "));
}

void Batch::step(Index slot) {
  Table& table = tables_[slot];
  const Index players = options_.variant.players;
  const Index mover = table.game.mover();
  for (Index seat = 0; seat < players; ++seat) {
    if (seat != mover) checked_action(slot, seat, buffers_.actions, "action");
  }
  const Index action = checked_action(slot, mover, buffers_.actions, "action");
  Index greedy_action = action;
  if (options_.greedy_action) {
    greedy_action = checked_action(slot, mover, buffers_.greedy_actions, "greedy action");
    table.show_greedy(greedy_action);
  }
  const std::span<std::byte> record = record_in(under_way_, slot);
  records_.append(action, greedy_action, record);
  std::ranges::fill(buffers_.rewards.subspan(slot * players, players), table.take(action));
  buffers_.terminated[slot] = table.game.is_over() ? 1 : 0;
  buffers_.truncated[slot] = 0;
  buffers_.succeeded[slot] = table.game.is_perfect() ? 1 : 0;
  if (table.game.is_over()) {
    observe(slot, buffers_.final_observations);
    std::ranges::copy(record, record_in(finished_, slot).begin());
    deal(slot);
    table = records_.restore(record, is_training());
  }
  start_turn(slot);
}

void Batch::start_turn(Index slot) const {
  observe(slot, buffers_.observations);
  const Index players = options_.variant.players;
  std::ranges::fill(buffers_.agent_statuses.subspan(slot * players, players), AgentStatus::kWaiting);
  buffers_.agent_statuses[slot * players + tables_[slot].game.mover()] = AgentStatus::kActing;
}

void Batch::observe(Index slot, std::span<std::byte> observations) const {
  const Index players = options_.variant.players;
  for (Index seat = 0; seat < players; ++seat)
    records_.encoder().encode(tables_[slot], seat, observations, slot * players + seat);
}

}  // namespace lockstep::hanabi
