#pragma once

#include <memory>

#include "env/environment.hpp"
#include "kernels/rollout.hpp"
#include "kernels/sequence_steps.hpp"
#include "replay/sampler.hpp"

namespace lockstep {

// How episodes are cut up for a recurrent learner. Those with an episode codec are kept whole.
struct SequenceShape {
  Index length = 0;   // steps that are learned from
  Index burn_in = 0;  // steps before them that only warm the recurrent state; at most `length`
  Index n_step = 1;
  Index team = 1;  // the players in a sequence: all of them, or one

  Index agents(const EnvSpec& env_spec) const { return env_spec.spaces().players / team; }
  // The most observations of one player in a sequence, without its burn-in.
  Index longest(const EnvSpec& env_spec) const {
    return env_spec.episode_codec() != nullptr ? env_spec.episode_codec()->longest_episode() : length + n_step;
  }
};

// What a slot's last step did, for all its players.
struct SlotStep {
  std::span<const float> actions;
  std::span<const float> rewards;
  std::span<const std::byte> outcome;  // the true last observation, if it ended the episode
  Ending ending = Ending::kNone;
};

// Sequences of steps, each with a priority for every agent. `weights` go to those that a call completes.
class SequenceReplay {
 public:
  struct SequenceInfo {
    Index steps = 0;  // with those that are there only for the targets of earlier ones
    Index learned = 0;
    bool terminated = false;
    // It starts within an episode, so it has a burn-in, and before that the team's `state`, which is empty for zeros.
    bool has_burn_in = false;
    std::span<const float> state = {};

    Index observations() const { return terminated ? steps : steps + 1; }
  };

  struct EncodedSequence {
    std::span<const std::byte> episode;
    Index first_player = 0;
  };

  virtual ~SequenceReplay() = default;

  virtual PriorityTree& tree() = 0;
  // In the units of its capacity, counting what has been overwritten.
  virtual Index filled() const = 0;
  // As StepReplay's.
  virtual bool is_shortened() const { return false; }

  // Before a slot acts.
  virtual void prepare(Index /*slot*/, bool /*starting*/, std::span<const std::byte> /*seen*/,
                       std::span<const float> /*weights*/) {}
  // From then until add(): where the recurrent states that its players act from are to be put, if anywhere.
  virtual std::span<float> wanted_state(Index /*slot*/) { return {}; }
  // Returns whether it completed a sequence.
  virtual bool add(Index slot, const SlotStep& step, const Environment& environment,
                   std::span<const float> weights) = 0;

  virtual SequenceInfo info(Index item) const = 0;
  // `target` has rows for the burn-in, if there is one and it is wanted, and then for each observation. Its players are
  // set here.
  virtual void expand(Index item, Expansion target) const = 0;

  // These two are for an environment whose episodes a device can expand. The second throws if any is damaged.
  virtual EncodedSequence encoded(Index /*item*/) const { return {}; }
  virtual void check_encoded() const {}
};

// One of a batch.
struct DrawnSequence {
  ReplaySampler::Draw draw;
  SequenceReplay::SequenceInfo info;

  SequenceSteps steps() const {
    return {static_cast<std::int32_t>(info.learned), static_cast<std::int32_t>(info.steps),
            static_cast<std::int32_t>(info.observations()), draw.importance};
  }
};

// For an environment with an episode codec. Its capacity counts games.
std::unique_ptr<SequenceReplay> make_episode_replay(const MemoryScope& memory, const EnvSpec& env_spec, Index slots,
                                                    Index games, const SequenceShape& shape);

// For any other. Its capacity counts observations.
std::unique_ptr<SequenceReplay> make_fixed_length_replay(const MemoryScope& memory, const EnvSpec& env_spec,
                                                         Index slots, Index rows, const SequenceShape& shape,
                                                         Index state_width, Bytes compressed_bytes = 0);
Index min_fixed_length_rows(const EnvSpec& env_spec, const SequenceShape& shape);

}  // namespace lockstep
