#include "env/plugin/plugin_batches.hpp"

#include <algorithm>

#include "core/units.hpp"
#include "device/staged.hpp"

namespace lockstep {
namespace {

// Rows are padded so that a plugin can treat each as a struct.
Bytes state_stride_of(const Plugin& plugin) {
  return round_up(std::min(plugin.description().state_bytes, kLargestSize), alignof(std::max_align_t));
}

// Resets are counted, so that a plugin which cannot save does not replay the run's first episodes at every resume.
void draw_seeds(std::span<std::uint64_t> seeds, std::span<Index> resets, const EpisodeKeys& keys) {
  for (Index slot = 0; slot < std::ssize(seeds); ++slot) {
    Random random(keys.seed, keys.purpose, keys.first_slot + slot, resets[slot]++);
    seeds[slot] = std::uint64_t{random.bits()} << 32;
    seeds[slot] |= random.bits();
  }
}

// Step buffers as the C interface has them, with the tables that it points to.
class PluginBuffers {
 public:
  template <class Buffers>
  PluginBuffers(const Spaces& spaces, Index slots, const Buffers& buffers) {
    for (Index entry = 0; entry < std::ssize(spaces.observations); ++entry) {
      observations_.push_back(buffers.observations.data() + spaces.entry_offset(entry));
      final_observations_.push_back(buffers.final_observations.data() + spaces.entry_offset(entry));
    }
    for (Index head = 0; head < std::ssize(spaces.actions); ++head) {
      const auto mask_in = [&](std::byte* records) {
        return reinterpret_cast<std::uint8_t*>(spaces.actions[head].masked ? records + spaces.mask_offset(head)
                                                                           : nullptr);
      };
      masks_.push_back(mask_in(buffers.observations.data()));
      final_masks_.push_back(mask_in(buffers.final_observations.data()));
    }
    buffers_ = {slots,
                spaces.record_bytes(),
                observations_.data(),
                final_observations_.data(),
                masks_.data(),
                buffers.actions.data(),
                buffers.rewards.data(),
                buffers.terminated.data(),
                buffers.truncated.data(),
                buffers.succeeded.data(),
                buffers.game_goes_on.data(),
                final_masks_.data(),
                nullptr,
                nullptr};
    if constexpr (std::is_same_v<Buffers, StepBuffers>) {
      if (!spaces.is_multi_agent()) return;
      buffers_.agent_statuses = reinterpret_cast<std::uint8_t*>(buffers.agent_statuses.data());
      buffers_.agent_endings = reinterpret_cast<std::uint8_t*>(buffers.agent_endings.data());
    }
  }
  PluginBuffers(const PluginBuffers&) = delete;
  PluginBuffers& operator=(const PluginBuffers&) = delete;

  const lockstep_buffers& get() const { return buffers_; }

 private:
  std::vector<void*> observations_;
  std::vector<void*> final_observations_;
  std::vector<std::uint8_t*> masks_;
  std::vector<std::uint8_t*> final_masks_;
  lockstep_buffers buffers_{};
};

class PluginBatch final : public Environment {
 public:
  PluginBatch(const MemoryScope& memory, Index slots, const StepBuffers& buffers, std::shared_ptr<const Plugin> plugin)
      : plugin_(std::move(plugin)),
        calls_(plugin_->calls()),
        tables_(plugin_->spaces(), slots, buffers),
        state_stride_(state_stride_of(*plugin_)),
        states_(memory.saved_host<std::uint8_t>("state", StateScope::kSharded, {slots, state_stride_})),
        resets_(memory.saved_host<Index>("resets", StateScope::kSharded, {slots})),
        seeds_(memory.host<std::uint64_t>("seeds", {slots})),
        statuses_(buffers.agent_statuses),
        endings_(buffers.agent_endings),
        statuses_before_(memory.host<AgentStatus>("agent_statuses", {std::ssize(statuses_)})) {
    memory.outside("plugin", element_count({slots, plugin_->description().slot_bytes}));
  }

  void open(ThreadPool& threads) override {
    threads_ = &threads;
    void* batch = nullptr;
    const std::vector<lockstep_option>& options = plugin_->options();
    plugin_->check(calls_.create(options.data(), static_cast<std::int32_t>(options.size()), &buffers_, &batch),
                   "create");
    batch_ = {batch, calls_.destroy};
  }

  void reset(const EpisodeKeys& keys) override {
    std::ranges::fill(resets_, 0);
    start_episodes(keys);
  }

  void resume(const EpisodeKeys& keys) override {
    if (states_.empty()) {
      start_episodes(keys);
      return;
    }
    for (Index slot = 0; slot < buffers_.slots; ++slot)
      plugin_->check(calls_.load(batch_.get(), slot, &states_[slot * state_stride_]), "load");
  }

  void prepare_to_save() override {
    if (!states_.empty()) {
      for (Index slot = 0; slot < buffers_.slots; ++slot) {
        plugin_->check(calls_.save(batch_.get(), slot, &states_[slot * state_stride_]), "save");
      }
    }
  }

  void send(Range slots) override {
    step(slots, [](Range) {});
  }

  void step(Range slots, const std::function<void(Range)>& after) override {
    const Index grain = plugin_->description().slots_per_thread;
    threads_->for_parts(slots, grain > 0 ? grain : slots.count, [&](Range part) {
      if (plugin_->description().writes_final_masks == 0) keep_masks(part);
      const Index agents = std::ssize(plugin_->spaces().agents);
      std::copy_n(statuses_.begin() + part.first * agents, part.count * agents,
                  statuses_before_.begin() + part.first * agents);
      std::fill_n(endings_.begin() + part.first * agents, part.count * agents, Ending::kNone);
      plugin_->check(calls_.step(batch_.get(), part.first, part.count), "step");
      for (Index row = part.first * agents; row < part.end() * agents; ++row) complete_ending(row / agents, row);
      after(part);
    });
  }

  void receive(Range /*slots*/) override {}

  void render(Index slot, std::span<std::uint8_t> frame) override {
    plugin_->check(calls_.render(batch_.get(), slot, frame.data()), "render");
  }

  void reward_goals(std::span<const float> achieved, std::span<const float> desired,
                    std::span<float> rewards) override {
    plugin_->check(
        calls_.reward_goals(batch_.get(), std::ssize(rewards), achieved.data(), desired.data(), rewards.data()),
        "reward_goals");
  }

  void terminate_goals(std::span<const float> achieved, std::span<const float> desired,
                       std::span<std::uint8_t> terminated) override {
    plugin_->check(calls_.terminate_goals(batch_.get(), std::ssize(terminated), achieved.data(), desired.data(),
                                          terminated.data()),
                   "terminate_goals");
  }

 private:
  // An agent who was there, and has no ending of its own, ends with its episode or by going absent.
  void complete_ending(Index slot, Index row) const {
    if (endings_[row] != Ending::kNone || statuses_before_[row] == AgentStatus::kAbsent) return;
    if (buffers_.terminated[slot] == 0 && buffers_.truncated[slot] != 0) {
      endings_[row] = Ending::kTruncated;
    } else if (buffers_.terminated[slot] != 0 || statuses_[row] == AgentStatus::kAbsent) {
      endings_[row] = Ending::kTerminated;
    }
  }

  // Should this step end an episode, these are the nearest there is to its final masks.
  void keep_masks(Range slots) const {
    for (std::size_t head = 0; head < plugin_->spaces().actions.size(); ++head) {
      if (buffers_.masks[head] == nullptr) continue;
      const Index options = plugin_->spaces().actions[head].size;
      for (Bytes at = slots.first * buffers_.stride; at < slots.end() * buffers_.stride; at += buffers_.stride)
        std::copy_n(buffers_.masks[head] + at, options, buffers_.final_masks[head] + at);
    }
  }

  void start_episodes(const EpisodeKeys& keys) {
    draw_seeds(seeds_, resets_, keys);
    plugin_->check(calls_.reset(batch_.get(), seeds_.data()), "reset");
  }

  std::shared_ptr<const Plugin> plugin_;
  const lockstep_plugin& calls_;
  PluginBuffers tables_;
  const lockstep_buffers& buffers_ = tables_.get();
  Bytes state_stride_;
  std::span<std::uint8_t> states_;
  std::span<Index> resets_;
  std::span<std::uint64_t> seeds_;
  std::span<AgentStatus> statuses_;
  std::span<Ending> endings_;
  std::span<AgentStatus> statuses_before_;
  ThreadPool* threads_ = nullptr;
  std::shared_ptr<void> batch_;
};

class PluginDeviceBatch final : public DeviceEnvironment {
 public:
  PluginDeviceBatch(const MemoryScope& memory, Index slots, const DeviceStepBuffers& buffers,
                    std::shared_ptr<const Plugin> plugin)
      : plugin_(std::move(plugin)),
        tables_(plugin_->spaces(), slots, buffers),
        states_(memory.saved_device<std::uint8_t>("state", StateScope::kSharded, {slots, state_stride_of(*plugin_)})),
        resets_(memory.saved_host<Index>("resets", StateScope::kSharded, {slots})),
        seeds_(memory, "seeds", {slots}) {
    const lockstep_description& told = plugin_->description();
    const Bytes of_slots = std::min(element_count({slots, told.device_slot_bytes}), kLargestSize);
    workspace_ = memory.device<std::byte>("workspace", {std::min(told.device_common_bytes, kLargestSize) + of_slots});
  }

  void reset(Device& device, const EpisodeKeys& keys) override {
    std::ranges::fill(resets_, 0);
    draw_seeds(seeds_.host, resets_, keys);
    seeds_.upload(device);
    const lockstep_device_batch batch = batch_on(device);
    plugin_->check(plugin_->calls().device_reset(&batch, seeds_.device.data()), "device_reset");
    device.synchronize();
  }

  void resume(Device& device, const EpisodeKeys& /*keys*/) override {
    const lockstep_device_batch batch = batch_on(device);
    plugin_->check(plugin_->calls().device_load(&batch), "device_load");
  }

  void queue_step(Device& device, const ScaleActions& scale) override {
    device.launch(scale);
    const lockstep_device_batch batch = batch_on(device);
    plugin_->check(plugin_->calls().device_step(&batch), "device_step");
  }

 private:
  lockstep_device_batch batch_on(Device& device) const {
    return {.options = plugin_->options().data(),
            .option_count = static_cast<std::int32_t>(plugin_->options().size()),
            .buffers = &tables_.get(),
            .states = states_.data(),
            .state_stride = state_stride_of(*plugin_),
            .workspace = workspace_.data(),
            .stream = device.native_stream()};
  }

  std::shared_ptr<const Plugin> plugin_;
  PluginBuffers tables_;
  DeviceSpan<std::uint8_t> states_;
  std::span<Index> resets_;
  Staged<std::uint64_t> seeds_;
  DeviceSpan<std::byte> workspace_;
};

}  // namespace

std::unique_ptr<Environment> make_plugin_batch(const MemoryScope& memory, Index slots, const StepBuffers& buffers,
                                               std::shared_ptr<const Plugin> plugin) {
  return std::make_unique<PluginBatch>(memory, slots, buffers, std::move(plugin));
}

std::unique_ptr<DeviceEnvironment> make_plugin_device_batch(const MemoryScope& memory, Index slots,
                                                            const DeviceStepBuffers& buffers,
                                                            std::shared_ptr<const Plugin> plugin) {
  return std::make_unique<PluginDeviceBatch>(memory, slots, buffers, std::move(plugin));
}

}  // namespace lockstep
