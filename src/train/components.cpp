#include "train/components.hpp"

#include <algorithm>

#include "checkpoint/initial_policy.hpp"
#include "runtime/path_choice.hpp"

namespace lockstep {
namespace {

Range slots_of(const Settings& settings, const RankShard& shard) {
  return share_of(settings.slots, shard.rank, shard.ranks);
}

Index rows_per_slot(const PolicyDescription& policy) {
  return std::max(std::ssize(policy.agents), policy.spaces.players);
}

WorkspaceLimits limits_for(const Settings& settings, const RankShard& shard, const PolicyDescription& policy) {
  WorkspaceLimits limits = shard.limits;
  Index minibatch = settings.algorithm->minibatch_rows(slots_of(settings, shard).count);
  if (settings.agents.trains_groups()) minibatch = minibatch / settings.agents.largest_group() * rows_per_slot(policy);
  const Index useful = std::min(limits.rows, minibatch);
  limits.rows = std::max(useful, settings.algorithm->min_rows());
  limits.paths = shard.on_gpu ? with_defaults(complete(limits.paths, settings.device.gpu_paths)) : GpuPaths{};
  if (!shard.on_gpu && settings.device.cpus_use_bf16()) limits.paths.bf16 = true;
  return limits;
}

std::unique_ptr<Policy> declare_host_copy(const MemoryScope& memory, const Settings& settings, const RankShard& shard,
                                          Policy& policy) {
  if (!shard.on_gpu || !settings.actors.on_cpu) return nullptr;
  constexpr Index kMaxRows = 256;  // more would only leave the cache
  const Index rows = std::min(slots_of(settings, shard).count * rows_per_slot(policy.description()), kMaxRows);
  auto copy = std::make_unique<Policy>(memory.within("acting policy").on_host().unsaved(), policy.description(),
                                       WorkspaceLimits{rows, 0});
  copy->loader().share_moments(policy.loader());
  return copy;
}

// Why the slots cannot step on the device; empty if they can.
std::string needs_host_environments(const Settings& settings, const RankShard& shard, const GpuPaths& paths) {
  if (!shard.on_gpu) return "this job has no GPU";
  if (std::string cause = settings.env_spec->why_only_on_host(); !cause.empty()) return cause;
  if (!settings.env_spec->can_step_on_device())
    return "this environment steps only on the host; the built-in one-player tasks can step on a GPU, and so can a "
           "plugin that has device_step";
  if (settings.actors.on_cpu) return "actors.device is cpu";
  if (settings.agents.trains_groups()) return "groups of agents step on the host";
  return settings.algorithm->trajectory_for(paths).keeps_steps ? "" : "the replay is on the host";
}

bool steps_on_device(const Settings& settings, const RankShard& shard, const GpuPaths& paths) {
  return paths.device_env == true && needs_host_environments(settings, shard, paths).empty();
}

TrainingProgress progress_at(const Settings& settings, Index iteration) {
  const Index steps = settings.algorithm->steps_per_iteration(settings.slots);
  return {iteration * steps, settings.total_steps, steps, settings.algorithm->trajectory().steps};
}

EpisodeKeys training_keys(const Components& parts) {
  return {parts.settings.seed, Purpose::kTrainingEpisodes, parts.envs.slots().first};
}

std::deque<TrainedGroup> declare_groups(const MemoryScope& memory, const Settings& settings, const RankShard& shard) {
  std::deque<TrainedGroup> groups;
  const std::vector<PolicyDescription> policies = settings.describe_policies();
  for (const PolicyDescription& policy : policies) {
    groups.emplace_back(policies.size() > 1 ? memory.within(std::string(kGroupsFolder) + policy.group) : memory, policy,
                        settings, shard);
  }
  return groups;
}

Index slot_multiply_adds(const std::deque<TrainedGroup>& groups) {
  Index largest = 0;
  for (const TrainedGroup& group : groups) {
    const PolicyDescription& policy = group.policy.description();
    for (Index layer = 0; layer < policy.graph.size(); ++layer)
      largest = std::max(largest, policy.graph.multiply_adds(layer) * rows_per_slot(policy));
  }
  return largest;
}

}  // namespace

TrainedGroup::TrainedGroup(MemoryScope group_memory, const PolicyDescription& description, const Settings& settings,
                           const RankShard& shard)
    : memory(std::move(group_memory)),
      policy(memory, description, limits_for(settings, shard, description)),
      policy_on_host(declare_host_copy(memory, settings, shard, policy)) {}

Components::Components(const MemoryScope& memory, const Settings& run_settings, const RankShard& shard)
    : settings(run_settings),
      groups(declare_groups(memory, settings, shard)),
      overlap(choose_overlap(settings, shard, slot_multiply_adds(groups))),
      envs(memory, *settings.env_spec, slots_of(settings, shard), overlap.resources,
           steps_on_device(settings, shard, paths()), overlap.batches),
      files(memory) {
  const AlgorithmConfig& algorithm = *settings.algorithm;
  if (settings.agents.trains_groups()) {
    multi_agent_collector.emplace(memory, envs, settings.agents, algorithm.trajectory());
    for (TrainedGroup& group : groups) {
      const Trajectory& trajectory = multi_agent_collector->add_group(group.memory, actor(group, shard));
      group.learner = algorithm.make_rollout_learner(
          {group.memory, group.policy, trajectory, settings.seed, rows_per_slot(group.policy.description())});
    }
  } else {
    TrainedGroup& only = groups.front();
    collector.emplace(memory, actor(only, shard), algorithm.trajectory_for(paths()));
    only.learner = algorithm.make_learner({memory, only.policy, *collector, settings.seed});
  }
  Index largest = 0;
  for (const TrainState* state : networks()) largest = std::max(largest, state->network.layout().largest_tensor());
  initial_tensor = memory.host<float>("initial weights", {shard.rank == 0 ? largest : 0});
  settings.env_spec->declare_common(memory);
  if (settings.eval.enabled()) {
    std::vector<Policy*> policies;
    for (TrainedGroup& group : groups) policies.push_back(&group.acting_policy());
    evaluator.emplace(groups.front().policy_on_host ? memory.on_host() : memory, settings, policies, shard.ranks);
  }

  const MemoryScope names = memory.within("counters");
  names.save("step", counters.step);
  names.save("iteration", counters.iteration);
  names.save("updates", counters.updates);
  names.save("episodes", counters.episodes);
  names.save("best_step", counters.best_step);
  names.save("best_return", counters.best_return);
}

Actor Components::actor(TrainedGroup& group, const RankShard& shard) {
  if (group.policy_on_host)
    return {.memory = group.memory.on_host(), .policy = *group.policy_on_host, .envs = envs, .is_host_copy = true};
  return {.memory = group.memory, .policy = group.policy, .envs = envs, .may_use_graphs = shard.on_gpu};
}

std::vector<const TrainState*> Components::networks() const {
  std::vector<const TrainState*> all;
  for (const TrainedGroup& group : groups) {
    for (const TrainState& state : group.learner->networks()) all.push_back(&state);
  }
  return all;
}

std::vector<Graph> Components::graphs() const {
  std::vector<Graph> all;
  for (const TrainState* state : networks()) {
    if (state->network.graph().size() > 0) all.push_back(state->network.graph());
  }
  return all;
}

std::vector<Index> Components::all_reduce_lengths() const {
  std::vector<Index> lengths;
  for (const TrainedGroup& group : groups)
    std::ranges::copy(group.learner->all_reduce_lengths(), std::back_inserter(lengths));
  return lengths;
}

void Components::report_paths(GpuPaths& paths) const {
  paths.fused_mlp = paths.device_replay = paths.device_env = std::nullopt;
  if (settings.env_spec->can_step_on_device()) paths.device_env = envs.is_on_device();
  for (const TrainedGroup& group : groups) {
    if (FusedMlp::suits(group.policy.description())) paths.fused_mlp = group.policy.fused() != nullptr;
    group.learner->report_paths(paths);
  }
}

std::string Components::describe_gpu_arrays(const RankShard& shard) const {
  if (!settings.env_spec->has_gpu_arrays()) return "";
  if (envs.is_on_device()) {
    return fmt::format("The simulator's arrays stay on the GPU, in memory that it shares with its rank by CUDA IPC.{}",
                       evaluator ? " Those of evaluation go through the host." : "");
  }
  const std::string cause = needs_host_environments(settings, shard, paths());
  return fmt::format("The simulator's GPU arrays go through the host, since {}.",
                     cause.empty() ? "env.device is cpu" : cause);
}

std::string Components::describe_overlap() const {
  if (!envs.overlaps() || settings.actors.overlap) return "";
  return "The policy acts for half the slots while the other half steps (actors.overlap).";
}

void Components::sync_acting_policy(const Runtime& runtime) {
  for (TrainedGroup& group : groups) {
    if (!group.policy_on_host) continue;
    runtime.device.download(host_view(group.policy_on_host->network().parameters()),
                            group.policy.network().parameters());
    runtime.device.synchronize();
    group.policy_on_host->sync_to_device(runtime.acting);
  }
}

void Components::sync_policies(Device& device) {
  for (TrainedGroup& group : groups) group.policy.sync_to_device(device);
}

void Components::capture_before_start(const Runtime& runtime, GraphCapturer& capturer) {
  runtime.world.run_or_fail_all([&] {
    for (TrainedGroup& group : groups) group.learner->capture_optimizer_steps(runtime.device, capturer);
    sync_policies(runtime.device);
    if (collector) collector->capture(runtime.device, capturer, training_keys(*this));
    if (multi_agent_collector) multi_agent_collector->capture(runtime.device, capturer, training_keys(*this));
  });
  for (TrainedGroup& group : groups) group.learner->capture_updates(runtime, capturer);
}

void Components::warm_up(const Runtime& runtime, GraphCapturer& capturer) {
  sync_acting_policy(runtime);
  if (evaluator) runtime.world.run_or_fail_all([&] { evaluator->players().load_opponents(runtime.acting, files); });
  if (collector) collector->warm_up(runtime.acting);
  if (multi_agent_collector) multi_agent_collector->warm_up(runtime.acting);
  for (TrainedGroup& group : groups) group.learner->warm_up(runtime, capturer);
}

void Components::collect(const Runtime& runtime, Index iteration) {
  sync_acting_policy(runtime);
  const TrainingProgress progress = progress_at(settings, iteration);
  envs.set_progress(progress);
  if (collector) {
    Learner& learner = *groups.front().learner;
    collector->collect(runtime.acting, ActMode::kExplore, iteration * settings.algorithm->trajectory().steps, learner);
    collector->finish_trajectory(runtime.device, learner);
    return;
  }
  multi_agent_collector.value().collect(runtime.acting, iteration, progress.step);
  multi_agent_collector.value().upload_trajectories(runtime.device);
  for (TrainedGroup& group : groups) group.learner->queue_after_rollout(runtime.device);
  runtime.device.synchronize();
}

UpdateStats Components::learn(const Runtime& runtime, const Position& position) {
  if (groups.size() == 1) return groups.front().learner->learn(runtime, position);
  Index updates = 0;
  metrics_.clear();
  for (TrainedGroup& group : groups) {
    const UpdateStats stats = group.learner->learn(runtime, position);
    updates = std::max(updates, stats.updates);
    metrics_.add(group.policy.description().group, stats.metrics);
  }
  return {updates, metrics_.all()};
}

void Components::take_totals(std::span<InfoTotal> totals) {
  const std::size_t returns = multi_agent_collector ? groups.size() : 0;
  envs.take_info_totals(totals.first(totals.size() - returns));
  if (multi_agent_collector) multi_agent_collector->take_returns(totals.last(returns));
}

void Components::open_environments(ThreadPool& threads, Device& device) {
  envs.open(threads, device);
  if (evaluator) evaluator->environment().open(threads);
}

Bytes Components::process_bytes() {
  return envs.process_bytes() + (evaluator ? evaluator->environment().process_bytes() : 0);
}

void Components::set_weights(Device& device, const Group& world, const TrainState& state, Index number,
                             const InitialPolicy* source) const {
  const Network& network = state.network;
  // Drawn on one rank, since the C library's log and cos may round differently on another's processor.
  for (const Tensor& tensor : network.layout().tensors()) {
    world.run_or_fail_all([&] {
      if (!world.is_first()) return;
      const std::span<float> values = initial_tensor.first(tensor.size());
      if (source != nullptr && source->has(state.prefix, tensor)) {
        source->read(state.prefix, tensor, values);
      } else {
        fill_initial(tensor, settings.seed, values, number, settings.algorithm->network().initialization);
      }
    });
    const DeviceSpan<std::byte> target = tensor.in(network.parameters()).as<std::byte>();
    for (Bytes offset = 0; offset < target.size(); offset += std::ssize(files.staging())) {
      const DeviceSpan<std::byte> chunk = target.subspan(offset, std::ssize(files.staging()));
      const std::span<std::byte> block = files.staging().first(chunk.size());
      if (world.is_first())
        std::ranges::copy(std::as_bytes(initial_tensor).subspan(offset, block.size()), block.begin());
      world.broadcast(block);
      device.upload(chunk, block);
      device.synchronize();
    }
  }
}

std::string Components::start_group(Device& device, const Group& world, TrainedGroup& group, Index& networks) const {
  const Path& init_from = settings.algorithm->network().init_from;
  Policy& policy = group.policy;
  std::unique_ptr<InitialPolicy> source;
  world.run_or_fail_all([&] {
    if (init_from.empty() || !world.is_first()) return;
    source =
        std::make_unique<InitialPolicy>(init_from, policy.description(), policy.network().layout(), files.staging());
    for (const TrainState& state : group.learner->networks()) {
      if (!state.prefix.empty()) source->match(state.prefix, state.network.layout());
    }
  });
  for (const TrainState& state : group.learner->networks()) set_weights(device, world, state, networks++, source.get());
  if (RunningMoments* moments = policy.loader().moments(); moments != nullptr && !init_from.empty())
    adopt_moments(*moments, world, source.get());
  group.learner->start(device);
  return source ? source->describe() : "";
}

std::string Components::start(Device& device, const Group& world) {
  std::string taken;
  Index networks = 0;
  for (TrainedGroup& group : groups) {
    const std::string own = start_group(device, world, group, networks);
    if (!own.empty())
      taken += groups.size() > 1 ? fmt::format("Group {}. {}\n", group.policy.description().group, own) : own;
  }
  envs.set_progress(progress_at(settings, 0));
  world.run_or_fail_all([&] { envs.reset(training_keys(*this)); });
  sync_policies(device);
  return taken;
}

bool Components::restore(Device& device, const Path& checkpoint, const ModelHeader& header, const StateList& state) {
  files.read_model(checkpoint / kModelFile, state, device);
  const bool has_replay = files.read_shards(checkpoint, header, envs.slots(), state, device);
  envs.set_progress(progress_at(settings, counters.iteration));
  envs.resume(training_keys(*this));
  for (TrainedGroup& group : groups) group.learner->resume();
  sync_policies(device);
  return has_replay;
}

MemoryNeeds declare_training_rank(const Settings& settings, const Machine& machine, const RankShard& shard) {
  MemoryNeeds needs;
  const Components components(MemoryScope(needs.layout), settings, shard);
  const std::string cause = needs_host_environments(settings, shard, components.paths());
  if (!cause.empty() && settings.resolved.find("env.device") == "cuda")
    bad_input("env.device is cuda, but {}. Set env.device=auto", cause);
  const Index max_sequences = settings.algorithm->max_sequences(slots_of(settings, shard).count);
  const bool acts_in_halves = components.envs.groups() > 1;
  needs.gradient_floats = std::ranges::max(components.all_reduce_lengths());
  for (const TrainState* state : components.networks()) {
    if (!shard.on_gpu) add_cpu_needs(needs, state->network, acts_in_halves, max_sequences);
  }
  if (shard.on_gpu) {
    GpuPaths paths = paths_to_try(components.paths(), components.graphs(), machine);
    components.report_paths(paths);
    add_gpu_needs(needs, paths);
  }
  for (const TrainedGroup& group : components.groups) {
    if (group.policy_on_host) add_cpu_needs(needs, group.policy_on_host->network(), acts_in_halves);
  }
  return needs;
}

}  // namespace lockstep
