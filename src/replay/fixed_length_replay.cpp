#include "replay/sequence_replay.hpp"
#include "replay/step_replay.hpp"

namespace lockstep {
namespace {

WindowShape windows_of(const EnvSpec& env_spec, const SequenceShape& shape) {
  return {shape.length, shape.burn_in, shape.length - 1 + shape.n_step, shape.agents(env_spec)};
}

class FixedLengthReplay final : public SequenceReplay {
 public:
  FixedLengthReplay(const MemoryScope& memory, const EnvSpec& env_spec, Index slots, Index rows,
                    const SequenceShape& shape, Index state_width, Bytes compressed_bytes)
      : shape_(shape),
        players_(env_spec.spaces().players),
        record_bytes_(env_spec.spaces().record_bytes()),
        state_width_(state_width),
        states_per_slot_(rows / shape.length + 2),
        steps_(memory, env_spec, slots, rows, windows_of(env_spec, shape), compressed_bytes),
        states_(memory.saved_host<float>("recurrent_states", StateScope::kReplay,
                                         {slots, states_per_slot_, players_ * state_width})) {}

  PriorityTree& tree() override { return steps_.tree(); }
  Index filled() const override { return steps_.rows_written(); }
  bool is_shortened() const override { return steps_.is_shortened(); }

  void prepare(Index slot, bool starting, std::span<const std::byte> seen, std::span<const float> weights) override {
    if (starting || !steps_.is_in_episode(slot)) steps_.begin(slot, seen, weights);
  }

  std::span<float> wanted_state(Index slot) override {
    const Index step = steps_.step_of(slot, steps_.newest(slot));
    return step > 0 && (step + shape_.burn_in) % shape_.length == 0 ? state_at(slot, steps_.newest(slot))
                                                                    : std::span<float>();
  }

  bool add(Index slot, const SlotStep& step, const Environment& /*environment*/,
           std::span<const float> weights) override {
    return steps_.add(slot, step.actions, step.rewards, step.outcome, step.ending, weights);
  }

  SequenceInfo info(Index item) const override {
    const StepReplay::Window window = steps_.window(item);
    const Index step = steps_.step_of(window.slot, window.first);
    SequenceInfo info{window.steps, std::min(window.steps, shape_.length), window.terminated, step > 0};
    if (step > shape_.burn_in) {
      info.state = state_at(window.slot, window.first - shape_.burn_in)
                       .subspan(window.agent * state_width_, shape_.team * state_width_);
    }
    return info;
  }

  void expand(Index item, Expansion target) const override {
    const StepReplay::Window window = steps_.window(item);
    const Index observations = window.steps + (window.terminated ? 0 : 1);
    const Index first = window.first + observations - std::ssize(target.rows);
    for (Index step = 0; step < std::ssize(target.rows); ++step) {
      const bool acted = first + step < window.first + window.steps;
      for (Index member = 0; member < shape_.team; ++member) {
        const Index row = target.rows[step] + member;
        const Index player = window.agent + member;
        steps_.read(window.slot, first + step, player, target.observations.subspan(row * record_bytes_, record_bytes_));
        target.actions[row] = acted ? steps_.action(window.slot, first + step, player).front() : 0;
        target.rewards[row] = acted ? steps_.reward(window.slot, first + step, player) : 0;
      }
    }
  }

 private:
  // The rows that keep a state are at least a sequence apart.
  std::span<float> state_at(Index slot, Index row) const {
    const Index width = players_ * state_width_;
    return states_.subspan((slot * states_per_slot_ + row / shape_.length % states_per_slot_) * width, width);
  }

  SequenceShape shape_;
  Index players_;
  Bytes record_bytes_;
  Index state_width_;
  Index states_per_slot_;
  StepReplay steps_;
  std::span<float> states_;
};

}  // namespace

std::unique_ptr<SequenceReplay> make_fixed_length_replay(const MemoryScope& memory, const EnvSpec& env_spec,
                                                         Index slots, Index rows, const SequenceShape& shape,
                                                         Index state_width, Bytes compressed_bytes) {
  return std::make_unique<FixedLengthReplay>(memory, env_spec, slots, rows, shape, state_width, compressed_bytes);
}

Index min_fixed_length_rows(const EnvSpec& env_spec, const SequenceShape& shape) {
  return StepReplay::min_rows(env_spec, windows_of(env_spec, shape));
}

}  // namespace lockstep
