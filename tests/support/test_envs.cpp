#include "support/test_envs.hpp"

#include <algorithm>
#include <chrono>
#include <csignal>
#include <cstring>
#include <thread>

#include "core/error.hpp"
#include "env/builtin/builtin_spec.hpp"
#include "env/registry.hpp"
#include "support/allocation_counter.hpp"

namespace lockstep {
namespace {

struct Mischief {
  Index leak_bytes = 0;  // each batch step
  Index leak_from = 0;   // the batch step
  bool leak_in_evaluation = false;
  Index nan_at = 0;  // batch steps of the rank that holds the last of the first 8 slots
  Index throw_at = 0;
  Index count_from = 0;
  Index count_to = 0;
  Index infinity_at = 0;
  Index signal = 0;  // raised at `signal_at`, which is -1 for the first reset
  Index signal_at = 0;
  bool signal_in_evaluation = false;
  Index hang_at = 0;
  Index step_ms = 0;
};

struct MixedRecord {
  std::array<std::uint8_t, 3> dice;
  std::array<double, 2> target;
  std::array<std::uint8_t, 4> legal;
};

// Slots whose observations follow from their keys and a count of their steps.
class ClockedBatch : public Environment {
 public:
  ClockedBatch(const MemoryScope& memory, Index slots, const StepBuffers& buffers)
      : buffers_(buffers), clocks_(memory.saved_host<Index>("clock", StateScope::kSharded, {slots})) {}

  void open(ThreadPool& /*threads*/) override {}
  void receive(Range /*slots*/) override {}

  void reset(const EpisodeKeys& keys) override {
    std::ranges::fill(clocks_, 0);
    resume(keys);
  }

  void resume(const EpisodeKeys& keys) override {
    keys_ = keys;
    for (Index slot = 0; slot < std::ssize(clocks_); ++slot) show(slot);
  }

 protected:
  virtual void show(Index slot) = 0;

  StepBuffers buffers_;
  std::span<Index> clocks_;
  EpisodeKeys keys_;
};

class MixedBatch final : public ClockedBatch {
 public:
  MixedBatch(const MemoryScope& memory, Index slots, const StepBuffers& buffers, const Mischief& mischief)
      : ClockedBatch(memory, slots, buffers), mischief_(mischief) {}

  void reset(const EpisodeKeys& keys) override {
    ClockedBatch::reset(keys);
    if (mischief_.signal_at < 0 && keys.first_slot > 0) raise_signal();
  }

  void send(Range slots) override {
    for (Index slot = slots.first; slot < slots.end(); ++slot) step(slot);
    misbehave();
  }

 private:
  static MixedRecord& record(std::span<std::byte> records, Index slot) {
    return reinterpret_cast<MixedRecord*>(records.data())[slot];
  }

  MixedRecord draw(Index slot, Index variant) const {
    Random random(keys_.seed, keys_.purpose, keys_.first_slot + slot, 2 * clocks_[slot] + variant);
    MixedRecord drawn{{}, {1000 + random.between(-1, 1), random.between(-1, 1)}, {1, 1, 1, 1}};
    for (std::uint8_t& die : drawn.dice) die = random.below(4);
    drawn.legal.at(random.below(4)) = 0;
    return drawn;
  }

  void show(Index slot) override { record(buffers_.observations, slot) = draw(slot, 0); }

  void step(Index slot) {
    const MixedRecord seen = record(buffers_.observations, slot);
    const std::span<const float> action = buffers_.actions.subspan(4 * slot, 4);
    if (seen.legal.at(static_cast<std::size_t>(action[0])) == 0) fail("a masked action was taken");
    if (std::abs(action[1]) > 1 || std::abs(action[2]) > 1) fail("an action was out of bounds");
    buffers_.rewards[slot] = static_cast<float>((static_cast<int>(action[0]) == seen.dice[0] ? 1 : 0) -
                                                std::abs(action[2] - seen.target[1]));
    buffers_.terminated[slot] = action[3] == 2 && seen.dice[1] == 0 ? 1 : 0;
    buffers_.truncated[slot] = ++clocks_[slot] % 9 == 0 ? 1 : 0;
    record(buffers_.final_observations, slot) = draw(slot, 1);
    show(slot);
  }

  void raise_signal() const {
    if (std::raise(static_cast<int>(mischief_.signal)) != 0) fail("cannot raise a signal");
  }

  void misbehave() {
    const bool training = keys_.purpose == Purpose::kTrainingEpisodes;
    if (mischief_.leak_bytes > 0 && training != mischief_.leak_in_evaluation && clocks_.front() >= mischief_.leak_from)
      leaked_.emplace_back(mischief_.leak_bytes, 'x');
    if (!training && mischief_.signal_in_evaluation && keys_.first_slot > 0) raise_signal();
    if (!training) return;
    const Index step = clocks_.front();
    if (step == mischief_.count_from) start_counting_allocations();
    if (step == mischief_.count_to) fmt::print("allocations: {}\n", stop_counting_allocations());
    if (keys_.first_slot + std::ssize(clocks_) != 8) return;
    if (step == mischief_.nan_at) buffers_.rewards.back() = NAN;
    if (step == mischief_.throw_at) fail("the simulator broke");
    if (step == mischief_.infinity_at) record(buffers_.observations, 0).target[1] = INFINITY;
    if (step == mischief_.signal_at) raise_signal();
    std::this_thread::sleep_for(std::chrono::milliseconds(step == mischief_.hang_at ? 1'000'000 : mischief_.step_ms));
  }

  Mischief mischief_;
  std::vector<std::string> leaked_;
};

class MixedTask final : public EnvSpec {
 public:
  explicit MixedTask(ConfigReader& config)
      : mischief_{.leak_bytes = config.integer("env.options.leak_bytes", 0, {}),
                  .leak_from = config.integer("env.options.leak_from", 0, {}),
                  .leak_in_evaluation = config.flag("env.options.leak_in_evaluation", false),
                  .nan_at = config.integer("env.options.nan_at", 0, {}),
                  .throw_at = config.integer("env.options.throw_at", 0, {}),
                  .count_from = config.integer("env.options.count_from", 0, {}),
                  .count_to = config.integer("env.options.count_to", 0, {}),
                  .infinity_at = config.integer("env.options.infinity_at", 0, {}),
                  .signal = config.integer("env.options.signal", 0, {}),
                  .signal_at = config.integer("env.options.signal_at", 0, {-1}),
                  .signal_in_evaluation = config.flag("env.options.signal_in_evaluation", false),
                  .hang_at = config.integer("env.options.hang_at", 0, {}),
                  .step_ms = config.integer("env.options.step_ms", 0, {})} {}

  const Spaces& spaces() const override { return spaces_; }
  Index useful_threads(Index /*slots*/) const override { return 1; }
  std::unique_ptr<Environment> make(const MemoryScope& memory, Range slots, const StepBuffers& buffers,
                                    const EnvResources& /*resources*/) const override {
    return std::make_unique<MixedBatch>(memory, slots.count, buffers, mischief_);
  }

 private:
  Mischief mischief_;
  Spaces spaces_{{{"dice", DType::kUInt8, {3}}, {"target", DType::kFloat64, {2}}},
                 {{"guess", ActionSpec::Kind::kDiscrete, 4, true},
                  {"aim", ActionSpec::Kind::kContinuous, 2, false, {-1, -1}, {1, 1}},
                  {"quit", ActionSpec::Kind::kDiscrete, 3}}};
};

// Say which quarter of the screen holds a bright square, among noise.
class PixelBatch final : public ClockedBatch {
 public:
  PixelBatch(const MemoryScope& memory, Index slots, const StepBuffers& buffers, Spaces spaces)
      : ClockedBatch(memory, slots, buffers), spaces_(std::move(spaces)) {}

  void send(Range slots) override {
    for (Index slot = slots.first; slot < slots.end(); ++slot) {
      buffers_.rewards[slot] = static_cast<Index>(buffers_.actions[slot]) == random(slot).below(4) ? 1 : 0;
      buffers_.terminated[slot] = ++clocks_[slot] % 10 == 0 ? 1 : 0;
      show(slot);
    }
  }

 private:
  Random random(Index slot) const { return {keys_.seed, keys_.purpose, keys_.first_slot + slot, clocks_[slot]}; }

  void show(Index slot) override {
    Random noise = random(slot);
    const Index quarter = noise.below(4);
    const Shape& shape = spaces_.observations.front().shape;
    const Index side = shape[1];
    const std::span<std::byte> record =
        buffers_.observations.subspan(slot * spaces_.record_bytes(), spaces_.record_bytes());
    for (Index i = 0; i < std::ssize(record); ++i) {
      const Index position = shape.back() == side ? i % (side * side) : i / shape.back();
      const bool lit = position / side * 2 / side * 2 + position % side * 2 / side == quarter;
      record[i] = static_cast<std::byte>(noise.below(128) + (lit ? 100 : 0));
    }
  }

  Spaces spaces_;
};

class PixelTask final : public EnvSpec {
 public:
  explicit PixelTask(ConfigReader& config) {
    const Index side = config.integer("env.options.side", 12, {5});
    const bool last = config.flag("env.options.channels_last", false);
    spaces_ = {{{"screen", DType::kUInt8, last ? Shape{side, side, 4} : Shape{4, side, side}}},
               {{"quarter", ActionSpec::Kind::kDiscrete, 4}}};
    if (config.flag("env.options.gauges", false)) spaces_.observations.push_back({"gauges", DType::kUInt8, {3}});
  }

  const Spaces& spaces() const override { return spaces_; }
  Index useful_threads(Index /*slots*/) const override { return 1; }
  std::unique_ptr<Environment> make(const MemoryScope& memory, Range slots, const StepBuffers& buffers,
                                    const EnvResources& /*resources*/) const override {
    return std::make_unique<PixelBatch>(memory, slots.count, buffers, spaces_);
  }

 private:
  Spaces spaces_;
};

// Slot 0 ends at every step, and the others never do before their time limit.
class UnevenBatch final : public ClockedBatch {
 public:
  UnevenBatch(const MemoryScope& memory, Index slots, const StepBuffers& buffers, Index time_limit)
      : ClockedBatch(memory, slots, buffers), time_limit_(time_limit) {}

  void send(Range slots) override {
    for (Index slot = slots.first; slot < slots.end(); ++slot) {
      buffers_.rewards[slot] = 1;
      buffers_.terminated[slot] = keys_.first_slot + slot == 0 ? 1 : 0;
      buffers_.truncated[slot] = ++clocks_[slot] % time_limit_ == 0 ? 1 : 0;
    }
  }

 private:
  void show(Index /*slot*/) override {}

  Index time_limit_;
};

class UnevenTask final : public EnvSpec {
 public:
  explicit UnevenTask(ConfigReader& config) : time_limit_(config.integer("env.options.time_limit", 1000, {1})) {
    if (config.flag("env.options.continuous", false))
      spaces_.actions = {{"push", ActionSpec::Kind::kContinuous, 1, false, {-1}, {1}}};
  }

  const Spaces& spaces() const override { return spaces_; }
  Index useful_threads(Index /*slots*/) const override { return 1; }
  std::unique_ptr<Environment> make(const MemoryScope& memory, Range slots, const StepBuffers& buffers,
                                    const EnvResources& /*resources*/) const override {
    return std::make_unique<UnevenBatch>(memory, slots.count, buffers, time_limit_);
  }

 private:
  Index time_limit_;
  Spaces spaces_{{{"obs", DType::kFloat32, {1}}}, {{"push", ActionSpec::Kind::kDiscrete, 2}}};
};

// One of four cues is shown at the start, and naming it `delay` steps later earns 1. With a delay of 0 there is nothing
// to see, every step earns 1, and only the time limit ends an episode.
class Cue {
 public:
  using State = std::array<double, 2>;  // the cue, and the steps since it
  using Observation = std::array<double, 5>;
  static constexpr Index kTimeLimit = 20;
  static constexpr Index kSlotsPerThread = 512;

  explicit Cue(ConfigReader& config) : delay_(static_cast<double>(config.integer("env.options.delay", 10, {}))) {}

  static ActionSpec action() { return {"guess", ActionSpec::Kind::kDiscrete, 4}; }
  static State start(Random& random) { return {static_cast<double>(random.below(4)), 0}; }
  void observe(const State& state, std::span<std::byte> record) const {
    const std::span seen(reinterpret_cast<float*>(record.data()), std::tuple_size_v<Observation>);
    std::ranges::fill(seen, 0);
    if (delay_ > 0 && state[1] == 0) seen[static_cast<std::size_t>(state[0])] = 1;
    if (delay_ > 0 && state[1] == delay_) seen.back() = 1;
  }
  Outcome advance(State& state, std::span<const float> action) const {
    if (delay_ == 0) return {1};
    const bool asked = state[1]++ == delay_;
    return {asked && action[0] == state[0] ? 1.0 : 0.0, asked};
  }

 private:
  double delay_;
};

}  // namespace

void register_test_envs() {
  register_env("Uneven-v0", [](ConfigReader& config) { return std::make_shared<UnevenTask>(config); });
  register_env("Cue-v0", BuiltinSpec<Cue>::read);
  register_env("Pixels-v0", [](ConfigReader& config) { return std::make_shared<PixelTask>(config); });
  register_env("Mixed-v0", [](ConfigReader& config) { return std::make_shared<MixedTask>(config); });
}

}  // namespace lockstep
