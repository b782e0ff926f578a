#pragma once

#include <vector>

#include "distributed/reducer.hpp"
#include "kernels/relabel.hpp"
#include "replay/transitions.hpp"

namespace lockstep {

struct TransitionSettings {
  Index n_step = 1;
  Relabel relabel = Relabel::kNone;
  double relabel_share = 0;
  bool relabel_endings = false;  // where the environment can recompute them
  bool check_goals = false;
  bool needs_host = false;  // as refuse_device_replay() says
};

// What a rank's replay of transitions is made for.
struct TransitionReplaySpec {
  const EnvSpec& env_spec;
  ReplaySettings replay;
  TransitionSettings transitions;
  Range slots;
  Index updates = 1;  // after each rollout
  double gamma = 0;
  std::uint64_t seed = 0;
  // Whether every batch has the most rows that the rank's share can be, as a graph needs. On the device it always does.
  bool pads_batches = false;

  Index max_rows() const { return replay.max_draws(slots.count); }
  bool is_prioritized() const { return replay.priority_exponent > 0; }
  bool relabels() const { return transitions.relabel != Relabel::kNone; }
};

// One player's n-step transitions, with priorities and hindsight relabelling. The replay on the host and that on the
// device save the same datasets and give the same batches.
class TransitionReplay {
 public:
  struct Contents {
    Index items = 0;
    Index rows_written = 0;
    // With 0, they span the rewards that relabelling gave the last rollout's transitions.
    float min_relabelled_reward = 0;
    float max_relabelled_reward = 0;
    bool is_shortened = false;  // by observations that compress too little
  };

  // It declares "counters/batches", "extremes/most_priority", and the rest under "replay/" and "batch/".
  TransitionReplay(const MemoryScope& memory, const TransitionReplaySpec& spec);
  virtual ~TransitionReplay() = default;
  TransitionReplay(const TransitionReplay&) = delete;
  TransitionReplay& operator=(const TransitionReplay&) = delete;

  const TransitionReplaySpec& spec() const { return spec_; }
  // The last one drawn.
  virtual const TransitionBatch& batch() const = 0;
  // Those of its rows, without the padding. It may wait for the device.
  virtual std::vector<StepWindow> drawn_windows(Device& device) const = 0;
  // Where a loss writes the new priority of each row.
  DeviceSpan<float> new_priorities() const { return new_priorities_.device; }
  // Drawn since the run began, as of the last finish_updates().
  virtual Index batches() const = 0;

  // Once a checkpoint has been loaded.
  // `restarted` is 1 for each slot whose episode was cut off.
  virtual void resume(std::span<const std::uint8_t> restarted) = 0;
  // After each rollout. It shows the normaliser the new transitions, relabelled so that it sees what is learned from.
  virtual Contents finish_rollout(Device& device, Index iteration) = 0;

  // Every rank makes these calls, the two in the middle once for each of the spec's updates. The last waits for the
  // device.
  virtual void begin_updates(Device& device, double importance_exponent) = 0;
  virtual void draw(Device& device, const Group& world, Reducer& reducer) = 0;
  virtual void set_priorities(Device& device) = 0;
  void finish_updates(Device& device, const Group& world);

 protected:
  const Staged<float>& staged_priorities() const { return new_priorities_; }
  // Which new transitions get.
  double& max_priority() { return max_priority_; }
  float new_weight() { return priority_weight(max_priority(), spec_.replay.priority_exponent); }

 private:
  virtual void wait_for_updates(Device& device) = 0;

  TransitionReplaySpec spec_;
  Staged<float> new_priorities_;
  double max_priority_ = 1;
};

}  // namespace lockstep
