#include "support/probe.hpp"

#include <algorithm>
#include <cstring>
#include <fstream>

#include "algorithms/off_policy/r2d2/r2d2.hpp"
#include "algorithms/off_policy/transition_learner.hpp"
#include "algorithms/on_policy/on_policy_learner.hpp"
#include "device/cpu/cpu_device.hpp"
#include "device/rank_memory.hpp"
#include "distributed/job.hpp"
#include "support/allocation_counter.hpp"
#include "train/train.hpp"

namespace lockstep {
namespace {

class Dump {
 public:
  void move_to(const Path& folder) { folder_ = folder; }

  void append(const std::string& name, DType type, std::span<const std::byte> bytes) const {
    const Path path = folder_ / fmt::format("{}.{}", name, dtype_name(type));
    std::filesystem::create_directories(path.parent_path());
    std::ofstream(path, std::ios::app).write(reinterpret_cast<const char*>(bytes.data()), std::ssize(bytes));
  }

  template <class T>
  void append(const std::string& name, DType type, Device& device, DeviceSpan<T> values) const {
    std::vector<std::byte> bytes(values.size_bytes());
    device.download(std::span(bytes), values.template as<const std::byte>());
    device.synchronize();
    append(name, type, bytes);
  }

  template <class T>
  void append(const std::string& name, T value) const {
    append(name, dtype_of<T>(), std::as_bytes(std::span(&value, 1)));
  }

  void append(const StateList& state, Device& device, const std::string& prefix = "") const {
    for (const StateEntry& entry : state) {
      append(prefix + entry.name, entry.type, entry.host);
      append(prefix + entry.name, entry.type, device, entry.device);
    }
  }

  void append(const StepBuffers& step) const {
    append("taken_actions", DType::kFloat32, std::as_bytes(step.actions));
    append("greedy_actions", DType::kFloat32, std::as_bytes(step.greedy_actions));
    append("observations", DType::kUInt8, step.observations);
    append("final_observations", DType::kUInt8, step.final_observations);
    append("rewards", DType::kFloat32, std::as_bytes(step.rewards));
    append("terminated", DType::kUInt8, std::as_bytes(step.terminated));
    append("truncated", DType::kUInt8, std::as_bytes(step.truncated));
  }

 private:
  Path folder_;
};

class RecordedEnvironment final : public Environment {
 public:
  RecordedEnvironment(std::unique_ptr<Environment> inner, const StepBuffers& buffers, const Dump& dump)
      : inner_(std::move(inner)), buffers_(buffers), dump_(dump) {}

  void open(ThreadPool& threads) override { inner_->open(threads); }
  void reset(const EpisodeKeys& keys) override { inner_->reset(keys); }
  void resume(const EpisodeKeys& keys) override { inner_->resume(keys); }
  void reward_goals(std::span<const float> achieved, std::span<const float> desired,
                    std::span<float> rewards) override {
    inner_->reward_goals(achieved, desired, rewards);
  }
  void terminate_goals(std::span<const float> achieved, std::span<const float> desired,
                       std::span<std::uint8_t> terminated) override {
    inner_->terminate_goals(achieved, desired, terminated);
  }
  void encode_episode(Index slot, std::span<std::byte> record) const override { inner_->encode_episode(slot, record); }

  // In pieces, received in the opposite order, which an environment must allow.
  void send(Range slots) override {
    for (Index chunk = 0; chunk < kChunks; ++chunk) inner_->send(chunk_of(slots, chunk));
  }

  void receive(Range slots) override {
    for (Index chunk = kChunks; chunk-- > 0;) inner_->receive(chunk_of(slots, chunk));
    dump_.append(buffers_);
  }

 private:
  static constexpr Index kChunks = 3;

  static Range chunk_of(Range slots, Index chunk) {
    const Range share = share_of(slots.count, chunk, kChunks);
    return {slots.first + share.first, share.count};
  }

  std::unique_ptr<Environment> inner_;
  StepBuffers buffers_;
  const Dump& dump_;
};

class RecordedSpec final : public EnvSpec {
 public:
  RecordedSpec(std::shared_ptr<const EnvSpec> inner, const Dump& dump) : inner_(std::move(inner)), dump_(dump) {}

  const Spaces& spaces() const override { return inner_->spaces(); }
  Index useful_threads(Index slots) const override { return inner_->useful_threads(slots); }
  bool gains_from_halves(Index /*slots*/, Index /*threads*/) const override { return false; }
  bool has_exact_goals() const override { return inner_->has_exact_goals(); }
  bool has_goal_endings() const override { return inner_->has_goal_endings(); }
  bool shares_rewards() const override { return inner_->shares_rewards(); }
  Packing packing(Index entry) const override { return inner_->packing(entry); }
  const EpisodeCodec* episode_codec() const override { return inner_->episode_codec(); }
  std::unique_ptr<Environment> make(const MemoryScope& memory, Range slots, const StepBuffers& buffers,
                                    const EnvResources& resources) const override {
    return std::make_unique<RecordedEnvironment>(inner_->make(memory, slots, buffers, resources), buffers, dump_);
  }

 private:
  std::shared_ptr<const EnvSpec> inner_;
  const Dump& dump_;
};

class RecordedReducer final : public Reducer {
 public:
  RecordedReducer(const Runtime& runtime, const ParameterLayout& layout, const Dump& dump)
      : runtime_(runtime), layout_(layout), dump_(dump) {}

  void all_reduce_sum(DeviceSpan<float> values) override {
    runtime_.reducer.all_reduce_sum(values);
    if (std::exchange(captured_, true)) return;
    for (const Tensor& tensor : layout_.tensors()) {
      dump_.append("first_gradient/" + tensor.name, DType::kFloat32, runtime_.device, tensor.in(values));
    }
  }

  void all_reduce(const Staged<double>& values, ReduceOp op) override { runtime_.reducer.all_reduce(values, op); }

 private:
  Runtime runtime_;
  const ParameterLayout& layout_;
  const Dump& dump_;
  bool captured_ = false;
};

void dump_trajectory(const Dump& dump, Device& device, const TrainedGroup& group) {
  const auto& learner = dynamic_cast<const OnPolicyLearner&>(*group.learner);
  const Trajectory& trajectory = learner.trajectory();
  const std::string prefix = "trajectory/" + group.policy.description().group + "/";
  dump.append(prefix + "observations", DType::kUInt8, device, trajectory.observations);
  dump.append(prefix + "actions", DType::kFloat32, device, trajectory.actions);
  dump.append(prefix + "log_probabilities", DType::kFloat32, device, trajectory.head_outputs);
  dump.append(prefix + "rewards", DType::kFloat32, device, trajectory.rewards.device);
  dump.append(prefix + "endings", DType::kUInt8, device, trajectory.endings.device);
  dump.append(prefix + "advantages", DType::kFloat32, device, learner.advantages());
  dump.append(prefix + "order", DType::kInt32, device, learner.minibatches().order);
}

void dump_batches(const Dump& dump, Device& device, const Components& components) {
  if (components.multi_agent_collector) {
    for (const TrainedGroup& group : components.groups) dump_trajectory(dump, device, group);
    return;
  }
  const Learner& learner = *components.groups.front().learner;
  if (const auto* on_policy = dynamic_cast<const OnPolicyLearner*>(&learner)) {
    dump.append("actions", DType::kFloat32, device, on_policy->trajectory().actions);
    dump.append("order", DType::kInt32, device, on_policy->minibatches().order);
  } else if (const auto* transitions = dynamic_cast<const TransitionLearner*>(&learner)) {
    const TransitionBatch& batch = transitions->batch();
    const std::vector<StepWindow> windows = transitions->replay().drawn_windows(device);
    for (Index row = 0; row < std::ssize(windows); ++row) {
      dump.append("batch/slots", windows[row].slot);
      dump.append("batch/rows", windows[row].first);
      dump.append("batch/importance", DType::kFloat32, device,
                  batch.td_targets.from(row).as<float>().subspan(offsetof(TdTarget, importance) / sizeof(float), 1));
    }
    dump.append("batch/observations", DType::kUInt8, device,
                batch.observations.subspan(0, std::ssize(windows) * batch.record_bytes));
  } else {
    for (const SequenceBatch::Sequence& sequence : dynamic_cast<const R2d2&>(learner).batch()) {
      dump.append("batch/items", sequence.draw.item);
      dump.append("batch/importance", sequence.draw.importance);
    }
  }
}

// The run folder is one that nobody reads.
TrainRequest train_request(const ProbeRequest& request) {
  return {request.config, request.overrides, request.folder.string() + ".run"};
}

ExitCode count_on_rank(const Group& world, const ProbeRequest& request) {
  const Settings settings = read_settings(request.config, request.overrides, world);
  const StopToken stop;
  Trainer trainer(world, settings, train_request(request), stop);
  const Index iterations = settings.total_steps / settings.algorithm->steps_per_iteration(settings.slots);
  for (Index iteration = 0; iteration < iterations; ++iteration) {
    if (iteration == iterations / 2) start_counting_allocations();
    trainer.step();
  }
  fmt::print("allocations: {}\n", stop_counting_allocations());
  trainer.rank().hardware().disconnect();
  return ExitCode::kDone;
}

ExitCode probe_rank(const Group& world, const ProbeRequest& request) {
  Dump dump;
  Settings settings = read_settings(request.config, request.overrides, world);
  settings.env_spec = std::make_shared<RecordedSpec>(settings.env_spec, dump);
  const StopToken stop;
  Trainer trainer(world, settings, train_request(request), stop);
  TrainingRank& rank = trainer.rank();
  const Components& components = rank.components();
  Device& device = rank.hardware().device();
  for (Index iteration = 0;; ++iteration) {
    dump.move_to(request.folder / std::to_string(world.rank()) / std::to_string(iteration));
    dump.append(rank.state(), device);
    if (trainer.is_finished()) break;
    dump.append("observations", DType::kUInt8, components.envs.buffers().observations);
    trainer.collect();
    dump.append(rank.state(), device, "collected/");
    RecordedReducer reducer(rank.hardware().runtime(), components.groups.front().policy.network().layout(), dump);
    const UpdateStats stats = trainer.learn(reducer);
    if (stats.updates > 0 || settings.algorithm->trajectory().keeps_steps) dump_batches(dump, device, components);
    dump.append("updates", stats.updates);
    dump.append("micro_batch_rows", rank.plan().micro_batch_rows);
    for (const Metric& metric : stats.metrics) dump.append(metric.name, metric.value);
  }
  rank.hardware().disconnect();
  return ExitCode::kDone;
}

ExitCode replay_steps(const ProbeRequest& request) {
  const Settings settings = read_settings(request.config, request.overrides);
  const std::unique_ptr<Device> device = make_cpu_device();
  ThreadPool threads(2);
  std::optional<VectorEnv> envs;
  const auto memory = RankMemory::make(*device, [&](const MemoryScope& scope) {
    envs.emplace(scope, *settings.env_spec, Range{0, settings.slots});
  });
  Dump dump;
  dump.move_to(request.folder);
  envs->environment().open(threads);
  envs->reset({});
  dump.append(memory->state(), *device);

  const std::string start = read_file(request.folder / "start.float64").value();
  const std::span<std::byte> state = std::ranges::find(memory->state(), "environment/state", &StateEntry::name)->host;
  if (start.size() != state.size()) fail("start.float64 has {} bytes, not {}", start.size(), state.size());
  std::memcpy(state.data(), start.data(), start.size());
  const std::string actions = read_file(request.folder / "actions.float32").value();
  const std::span<std::byte> step_actions = std::as_writable_bytes(envs->buffers().actions);
  for (std::size_t at = 0; at < actions.size(); at += step_actions.size()) {
    std::memcpy(step_actions.data(), &actions[at], step_actions.size());
    envs->step({0, settings.slots});
    dump.append(envs->buffers());
  }
  return ExitCode::kDone;
}

}  // namespace

ExitCode probe(const ProbeRequest& request) {
  return run_job([&](const Group& world) { return probe_rank(world, request); });
}

ExitCode count_allocations(const ProbeRequest& request) {
  return run_job([&](const Group& world) { return count_on_rank(world, request); });
}

ExitCode replay(const ProbeRequest& request) {
  return run_job([&](const Group&) { return replay_steps(request); });
}

}  // namespace lockstep
