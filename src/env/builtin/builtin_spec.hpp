#pragma once

#include <algorithm>
#include <array>

#include "config/reader.hpp"
#include "env/builtin/canvas.hpp"
#include "env/builtin/task_tile.hpp"
#include "env/environment.hpp"
#include "kernels/tasks/task_slots.hpp"

namespace lockstep {

// Rules that see one vector of floats need only give action() and observe(state), which returns an Observation.
template <class Rules>
Spaces spaces_of(const Rules& rules) {
  if constexpr (requires { rules.spaces(); }) {
    return rules.spaces();
  } else {
    return {{{"obs", DType::kFloat32, {std::tuple_size_v<typename Rules::Observation>}}}, {Rules::action()}};
  }
}

template <class Rules>
concept HasGoals = requires(Rules rules, std::span<const float> goal) {
  rules.goal_reward(goal, goal);
};

template <class Rules>
concept CanDraw = requires(Rules rules, typename Rules::State state, Canvas canvas) {
  rules.draw(state, canvas);
};

template <class Rules>
concept HasDeviceRules = requires {
  typename Rules::DeviceRules;
};

// Beside what TaskSlots needs, `Rules` supplies kTimeLimit or time_limit(), kSlotsPerThread (enough work to be worth a
// thread's wake-up), a constructor from the config, spaces(), and perhaps goal_reward(), draw(), a TaskTile as Tile,
// and DeviceRules, its base class for which there is a StepTask kernel.
template <class Rules>
class BuiltinBatch final : public Environment {
 public:
  BuiltinBatch(const MemoryScope& memory, Index slots, const StepBuffers& buffers, const Rules& rules, Index time_limit)
      : slots_{rules,
               time_limit,
               spaces_of(rules).action_width(),
               spaces_of(rules).record_bytes(),
               buffers,
               memory.saved_host<double>("state", StateScope::kSharded, {slots, Slots::kStateSize}),
               memory.saved_host<Index>("episodes", StateScope::kSharded, {slots}),
               memory.saved_host<Index>("steps", StateScope::kSharded, {slots})} {}

  void open(ThreadPool& threads) override { threads_ = &threads; }

  void reset(const EpisodeKeys& keys) override {
    slots_.keys = keys;
    for (Index slot = 0; slot < std::ssize(slots_.steps); ++slot) slots_.reset(slot);
  }

  void resume(const EpisodeKeys& keys) override {
    slots_.keys = keys;
    for (Index slot = 0; slot < std::ssize(slots_.steps); ++slot) slots_.resume(slot);
  }

  void send(Range slots) override {
    step(slots, [](Range) {});
  }

  void receive(Range /*slots*/) override {}

  void step(Range slots, const std::function<void(Range)>& after) override {
    threads_->for_parts(slots, Rules::kSlotsPerThread, [&](Range part) {
      if constexpr (requires { typename Rules::Tile; }) {
        typename Rules::Tile tile;
        for (Index first = part.first; first < part.end(); first += Rules::Tile::kSlots)
          tile.step(slots_, {first, std::min(Rules::Tile::kSlots, part.end() - first)});
      } else {
        for (Index slot = part.first; slot < part.end(); ++slot) slots_.step(slot);
      }
      after(part);
    });
  }

  void render(Index slot, std::span<std::uint8_t> frame) override {
    if constexpr (CanDraw<Rules>) slots_.rules.draw(slots_.load(slot), Canvas(frame));
  }

  void reward_goals(std::span<const float> achieved, std::span<const float> desired,
                    std::span<float> rewards) override {
    if constexpr (HasGoals<Rules>) {
      for (std::size_t row = 0; row < rewards.size(); ++row) {
        const std::size_t width = achieved.size() / rewards.size();
        rewards[row] =
            slots_.rules.goal_reward(achieved.subspan(row * width, width), desired.subspan(row * width, width));
      }
    }
  }

 private:
  using Slots = TaskSlots<Rules, StepBuffers, std::span<double>, std::span<Index>>;

  Slots slots_;
  ThreadPool* threads_ = nullptr;
};

template <HasDeviceRules Rules>
class BuiltinDeviceBatch final : public DeviceEnvironment {
 public:
  BuiltinDeviceBatch(const MemoryScope& memory, Index slots, const DeviceStepBuffers& buffers, const Rules& rules,
                     Index time_limit)
      : slots_{rules,
               time_limit,
               spaces_of(rules).action_width(),
               spaces_of(rules).record_bytes(),
               buffers,
               memory.saved_device<double>("state", StateScope::kSharded, {slots, Slots::kStateSize}),
               memory.saved_device<Index>("episodes", StateScope::kSharded, {slots}),
               memory.saved_device<Index>("steps", StateScope::kSharded, {slots})} {}

  void reset(Device& device, const EpisodeKeys& keys) override {
    slots_.keys = keys;
    device.launch(Step{slots_, TaskCall::kReset});
  }

  void resume(Device& device, const EpisodeKeys& keys) override {
    slots_.keys = keys;
    device.launch(Step{slots_, TaskCall::kResume});
  }

  void queue_step(Device& device, const ScaleActions& scale) override {
    device.launch(Step{slots_, TaskCall::kStep, scale});
  }

 private:
  using Slots = DeviceTaskSlots<typename Rules::DeviceRules>;
  using Step = StepTask<typename Rules::DeviceRules>;

  Slots slots_;
};

template <class Rules>
class BuiltinSpec final : public EnvSpec {
 public:
  static std::shared_ptr<const EnvSpec> read(ConfigReader& config) { return std::make_shared<BuiltinSpec>(config); }

  explicit BuiltinSpec(ConfigReader& config)
      : rules_(config), time_limit_(config.integer("env.options.max_episode_steps", usual_time_limit(), {1})) {}

  const Spaces& spaces() const override { return spaces_; }
  Shape frame_shape() const override { return CanDraw<Rules> ? Shape{Canvas::kSide, Canvas::kSide, 3} : Shape(); }
  bool has_goals() const override { return HasGoals<Rules>; }
  bool has_exact_goals() const override { return HasGoals<Rules>; }
  bool reports_success() const override { return HasGoals<Rules>; }
  Packing packing(Index /*entry*/) const override {
    if constexpr (requires { Rules::kPacking; }) {
      return Rules::kPacking;
    } else {
      return Packing::kPlain;
    }
  }
  Index useful_threads(Index slots) const override { return std::max<Index>(slots / Rules::kSlotsPerThread, 1); }

  std::unique_ptr<Environment> make(const MemoryScope& memory, Range slots, const StepBuffers& buffers,
                                    const EnvResources& /*resources*/) const override {
    return std::make_unique<BuiltinBatch<Rules>>(memory, slots.count, buffers, rules_, time_limit_);
  }

  bool can_step_on_device() const override { return HasDeviceRules<Rules>; }
  Index min_truncated_length() const override { return time_limit_; }

  std::unique_ptr<DeviceEnvironment> make_on_device(const MemoryScope& memory, Index slots,
                                                    const DeviceStepBuffers& buffers,
                                                    const EnvResources& /*resources*/) const override {
    if constexpr (HasDeviceRules<Rules>) {
      return std::make_unique<BuiltinDeviceBatch<Rules>>(memory, slots, buffers, rules_, time_limit_);
    } else {
      return nullptr;
    }
  }

 private:
  Index usual_time_limit() const {
    if constexpr (requires { rules_.time_limit(); }) {
      return rules_.time_limit();
    } else {
      return Rules::kTimeLimit;
    }
  }

  Rules rules_;
  Index time_limit_;
  Spaces spaces_ = spaces_of(rules_);
};

}  // namespace lockstep
