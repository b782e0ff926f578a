#pragma once

#include <functional>
#include <memory>
#include <optional>

#include "env/environment.hpp"
#include "kernels/rollout.hpp"
#include "rollout/agent_returns.hpp"
#include "rollout/device_vector_env.hpp"

namespace lockstep {

// How the policy takes a rank's slots. Halves give the same bits whether or not one steps during the other's inference.
enum class ActingBatches { kWhole, kHalves, kOverlappingHalves };

// A rank's slots, with the returns and lengths of their episodes. A Collector steps them.
class VectorEnv {
 public:
  static constexpr Index kMaxGroups = 2;

  VectorEnv(const MemoryScope& memory, const EnvSpec& env_spec, Range slots, const EnvResources& resources = {},
            bool on_device = false, ActingBatches batches = ActingBatches::kWhole);

  Range slots() const { return slots_; }
  // The policy takes the slots in groups, numbered from 0 on this rank.
  Index groups() const { return batches_ == ActingBatches::kWhole ? 1 : 2; }
  Range group(Index number) const { return share_of(slots_.count, number, groups()); }
  // Whether one group steps while the policy takes the other.
  bool overlaps() const { return batches_ == ActingBatches::kOverlappingHalves; }
  bool has_workers() const { return has_workers_; }
  const Spaces& spaces() const { return spaces_; }
  Bytes record_bytes() const { return record_bytes_; }
  // Those that it was last given.
  const EpisodeKeys& keys() const { return keys_; }
  const EnvSpec& env_spec() const { return env_spec_; }
  const StepBuffers& buffers() const { return buffers_; }
  // Null for slots on the host. Those on the device have no environment(), buffers() or step() here.
  DeviceVectorEnv* on_device() { return on_device_ ? &*on_device_ : nullptr; }
  bool is_on_device() const { return on_device_.has_value(); }
  Environment& environment();

  // `device` is needed only by slots that step on it. Both outlive this.
  void open(ThreadPool& threads, Device& device);
  void prepare_to_save();
  Bytes process_bytes() const;

  // For a graph that is captured before the slots are reset.
  void set_keys(const EpisodeKeys& keys) { keys_ = keys; }
  void reset(const EpisodeKeys& keys);
  // Takes the place of reset() once the declared state has been restored.
  void resume(const EpisodeKeys& keys);
  // 1 for each slot in which resume() began a new episode.
  std::span<const std::uint8_t> restarted() const { return restarted_; }
  // Why the first of them did, if its kind resumes episodes.
  std::string_view restart_cause() const;
  void set_progress(const TrainingProgress& progress);
  // `check` may throw, to end a rollout between two steps.
  void call_before_steps(std::function<void()> check) { before_step_ = std::move(check); }
  void check_before_step() const {
    if (before_step_) before_step_();
  }
  // Workers start on these slots' actions. Unless the groups overlap, they do so once the last has been sent.
  void send(Range slots);
  // Completes the step. `after` is called on parts of the slots, perhaps in several threads, once they have been
  // checked and tallied.
  void receive(Range slots, const std::function<void(Range)>& after = {});
  void step(Range slots) {
    check_before_step();
    send(slots);
    receive(slots);
  }
  // After a rollout on the device, and a wait.
  void add_device_totals() { totals_.front() += on_device_.value().totals(*device_); }

  // Whether the slot's observation is the first of an episode as learning sees it.
  bool is_starting(Index slot) const { return starting_[slot] != 0; }

  // Whether the last step ended an episode as learning sees it, and whether it ended a whole game.
  bool done(Index slot) const { return buffers_.terminated[slot] != 0 || buffers_.truncated[slot] != 0; }
  bool ended(Index slot) const { return done(slot) && buffers_.game_goes_on[slot] == 0; }
  Ending ending(Index slot) const {
    if (buffers_.terminated[slot] != 0) return Ending::kTerminated;
    return buffers_.truncated[slot] != 0 ? Ending::kTruncated : Ending::kNone;
  }
  Ending agent_ending(Index slot, Index agent) const {
    return agent_returns_ ? buffers_.agent_endings[slot * spaces_.agent_count() + agent] : ending(slot);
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
  // The raw return and length of the episode under way, or of the one that the last step ended.
  double episode_return(Index slot) const { return ended(slot) ? last_returns_[slot] : returns_[slot]; }
  Index episode_length(Index slot) const { return ended(slot) ? last_lengths_[slot] : lengths_[slot]; }
  // Likewise. Empty if the agent has taken no part.
  std::optional<double> agent_return(Index slot, Index agent) const {
    return agent_returns_ ? agent_returns_->of(slot, agent, ended(slot)) : episode_return(slot);
  }

  // Of the episodes that ended since the last call.
  EpisodeTotals take_totals();
  void take_info_totals(std::span<InfoTotal> totals);

 private:
  void check_numbers(Range slots) const;
  void tally(Range slots) const;
  void forget_episode(Index slot);

  const EnvSpec& env_spec_;
  Spaces spaces_;
  Range slots_;
  ActingBatches batches_;
  bool has_workers_;
  Bytes record_bytes_;
  std::vector<FloatEntry> floats_;
  std::optional<DeviceVectorEnv> on_device_;
  Device* device_ = nullptr;
  StepBuffers buffers_;
  std::unique_ptr<Environment> environment_;
  std::span<double> returns_;
  std::optional<AgentReturns> agent_returns_;
  std::span<Index> lengths_;
  std::span<std::uint8_t> starting_;
  std::span<double> last_returns_;
  std::span<Index> last_lengths_;
  EpisodeKeys keys_;
  std::span<EpisodeTotals> totals_;  // of each slot on the host, so that threads change no sum
  std::span<std::uint8_t> restarted_;
  std::function<void()> before_step_;
};

}  // namespace lockstep
