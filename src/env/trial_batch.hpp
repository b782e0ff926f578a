#pragma once

#include <optional>
#include <string>

#include "env/environment.hpp"
#include "memory/host_pages.hpp"

namespace lockstep {

// A batch on its own, played with random legal actions that depend on the global slot and the step alone.
class TrialBatch {
 public:
  TrialBatch(const EnvSpec& env_spec, Range slots, Index threads = 1);

  Environment& environment() { return *environment_; }
  const StepBuffers& buffers() const { return buffers_; }
  const StateList& state() const { return layout_.state(); }

  void reset(std::uint64_t seed, Purpose purpose = Purpose::kTrainingEpisodes);
  // Goes on from the state that `other` would put in a checkpoint. It holds these slots and perhaps more.
  // Returns the cause, if an episode was started again instead.
  std::string_view resume_from(TrialBatch& other, std::uint64_t seed);
  // Steps one part of the slots after another. Throws if an output is left unwritten or is out of range.
  void step(Index parts = 1);

  // Everything that a global slot showed at the last step, for comparing.
  std::string outputs(Index slot) const;
  // Of a slot counted from the batch's first.
  bool ended(Index slot) const { return buffers_.terminated[slot] != 0 || buffers_.truncated[slot] != 0; }
  Index endings() const { return endings_; }

 private:
  void declare(const MemoryScope& memory, const EnvSpec& env_spec, Index threads);
  void choose_actions(Index slot, Random& random, std::span<float> actions) const;
  void fill_with_garbage(Index slot);
  void inspect(Index slot, bool stepped);
  void inspect_record(std::span<const std::byte> record, const char* what, Index slot) const;
  std::span<std::byte> records(std::span<std::byte> all, Index slot) const;
  std::span<std::byte> final_masks(Index row) const;
  template <class T>
  std::span<T> of_agents(std::span<T> all, Index slot) const {
    const Index each = std::ssize(all) / slots_.count;
    return all.subspan(slot * each, each);
  }
  // Whether the head is that of an agent who is to act.
  bool is_needed(Index slot, Index head) const;
  void inspect_agents(Index slot, bool stepped) const;

  Spaces spaces_;
  Range slots_;
  std::optional<HostPages> pages_;
  MemoryLayout layout_;
  StepBuffers buffers_;
  ThreadPool threads_;
  std::unique_ptr<Environment> environment_;
  Index steps_ = 0;
  Index endings_ = 0;
};

}  // namespace lockstep
