#pragma once

#include <functional>
#include <memory>

#include "env/environment.hpp"
#include "kernels/rollout.hpp"

namespace lockstep {

// Sums over finished episodes.
struct EpisodeTotals {
  double count = 0;
  double returns = 0;
  double lengths = 0;
  double successes = 0;
};

// A rank's slots, with the returns and lengths of their episodes. A Collector steps them.
class VectorEnv {
 public:
  static constexpr Index kMaxGroups = 2;

  VectorEnv(const MemoryScope& memory, const EnvSpec& env_spec, Range slots, const EnvResources& resources = {});

  Range slots() const { return slots_; }
  // The slots take turns in groups, numbered from 0 on this rank.
  Index groups() const { return groups_; }
  Range group(Index number) const { return share_of(slots_.count, number, groups_); }
  const Spaces& spaces() const { return spaces_; }
  Bytes record_bytes() const { return record_bytes_; }
  // Those of the last reset() or resume().
  const EpisodeKeys& keys() const { return keys_; }
  const EnvSpec& env_spec() const { return env_spec_; }
  const StepBuffers& buffers() const { return buffers_; }
  Environment& environment() { return *environment_; }

  void reset(const EpisodeKeys& keys);
  // Takes the place of reset() once the declared state has been restored.
  void resume(const EpisodeKeys& keys);
  // `check` may throw, to end a rollout between two steps.
  void call_before_steps(std::function<void()> check) { before_step_ = std::move(check); }
  void step(Range slots);

  // Whether the slot's observation is the first of an episode as learning sees it.
  bool is_starting(Index slot) const { return starting_[slot] != 0; }

  // Whether the last step ended an episode as learning sees it, and whether it ended a whole game.
  bool done(Index slot) const { return buffers_.terminated[slot] != 0 || buffers_.truncated[slot] != 0; }
  bool ended(Index slot) const { return done(slot) && buffers_.game_goes_on[slot] == 0; }
  Ending ending(Index slot) const {
    if (buffers_.terminated[slot] != 0) return Ending::kTerminated;
    return buffers_.truncated[slot] != 0 ? Ending::kTruncated : Ending::kNone;
  }
  // Some slots' part of an array that has as much for each.
  template <class Span>
  Span of_slots(Span all, Range slots) const {
    const Index each = static_cast<Index>(all.size()) / slots_.count;
    return all.subspan(slots.first * each, slots.count * each);
  }
  template <class Span>
  Span of_slot(Span all, Index slot) const {
    return of_slots(all, {slot, 1});
  }
  // What the last step led to, which after an ending is not what the slot now sees.
  std::span<const std::byte> next_observation(Index slot) const {
    return of_slot(done(slot) ? buffers_.final_observations : buffers_.observations, slot);
  }
  // The raw return (of the first player) and length of the episode under way, or of the one that the last step ended.
  double episode_return(Index slot) const { return ended(slot) ? last_returns_[slot] : returns_[slot]; }
  Index episode_length(Index slot) const { return ended(slot) ? last_lengths_[slot] : lengths_[slot]; }

  // Of the episodes that ended since the last call.
  EpisodeTotals take_totals() { return std::exchange(totals_, {}); }

 private:
  struct Floats {
    const ObservationEntry* entry;
    Bytes offset;
    Index count;
  };

  void check_numbers(Range slots) const;
  void forget_episodes();

  const EnvSpec& env_spec_;
  Spaces spaces_;
  Range slots_;
  Index groups_;
  Bytes record_bytes_;
  std::vector<Floats> floats_;  // the entries that could be NaN
  StepBuffers buffers_;
  std::unique_ptr<Environment> environment_;
  std::span<double> returns_;
  std::span<Index> lengths_;
  std::span<std::uint8_t> starting_;
  std::span<double> last_returns_;
  std::span<Index> last_lengths_;
  EpisodeKeys keys_;
  EpisodeTotals totals_;
  std::function<void()> before_step_;
};

}  // namespace lockstep
