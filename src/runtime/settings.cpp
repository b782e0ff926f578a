#include "runtime/settings.hpp"

#include <algorithm>

#include "algorithms/registry.hpp"
#include "device/cpu/rounded_gemm.hpp"
#include "env/python/probe.hpp"
#include "env/registry.hpp"
#include "env/simultaneous_agents.hpp"
#include "runtime/stored_settings.hpp"

namespace lockstep {
namespace {

constexpr Index kMaxSlots = Index{1} << 30;
constexpr Index kMaxThreads = 4096;

std::optional<bool> read_gpu_path(ConfigReader& config, const GpuPath& path) {
  const std::string key = path.config_key();
  if (path.is_flag()) return config.optional_flag(key, "auto");
  const std::string name = config.choice(key, "auto", {"auto", path.fast, path.plain});
  return name == "auto" ? std::nullopt : std::optional(name == path.fast);
}

void read_device(ConfigReader& config, Settings& settings) {
  const std::string kind = config.choice("device.kind", "auto", {"auto", "cuda", "cpu"});
  if (kind != "auto") settings.device.kind = kind == "cuda" ? DeviceKind::kCuda : DeviceKind::kCpu;
  Fractions& fractions = settings.memory.fractions;
  fractions.values =
      config.optional_reals("device.memory_fraction", "auto", Interval::above(0, 1), fractions.by_local_rank);
  if (kind == "cpu" && !fractions.values.empty()) {
    config.complain("device.memory_fraction", "does not apply when device.kind is cpu; set it to auto");
  }
  settings.device.context_bytes = config.optional_bytes("device.context_size", "auto").value_or(reserve::kContext);
  for (const GpuPath& path : kGpuPaths) settings.device.gpu_paths.*path.choice = read_gpu_path(config, path);
  settings.device.threads = config.optional_integer("device.threads", "auto", {1, kMaxThreads});
}

void read_actors(ConfigReader& config, Settings& settings) {
  settings.actors.threads = config.optional_integer("actors.threads", "auto", {1, kMaxThreads});
  settings.resources.threads = settings.actors.threads.value_or(1);
  settings.actors.on_cpu =
      config.choice("actors.device", "auto", {"auto", "cpu"}, "; auto is wherever device.kind learns") == "cpu";
  settings.actors.overlap = config.optional_flag("actors.overlap", "auto");
}

double read_stall_timeout(ConfigReader& config) { return config.seconds("stop.stall_timeout", "10min"); }

// The env section, with eval.env merged into it.
Document evaluation_environment(const Document& document, const Value& changes) {
  Document merged = document;
  std::erase_if(merged.settings, [](const Setting& old) {
    return !is_within(old.key, "env") || is_in_any(old.key, {"env.count", "env.device"});
  });
  for (Setting& setting : merged.settings) setting.from_override = false;
  if (changes.items.empty()) return merged;
  merged.override_with("env=" + changes.yaml());
  for (Setting& setting : merged.settings) {
    if (setting.from_override) setting.where = "eval.env";
  }
  return merged;
}

Opponents read_opponents(ConfigReader& config, const Settings& settings) {
  const std::string key = "eval.opponent";
  if (settings.env_spec && settings.agents.groups.empty()) {
    config.inapplicable(key, "needs an environment with several agents; remove it");
    return {};
  }
  const std::string name = config.text(key, "auto");
  if (name == "none" || (name == "auto" && settings.agents.self_play.pool == 0) || !settings.env_spec) return {};
  if (settings.agents.teams.size() < 2)
    config.complain(key, "needs two teams or more, and there is one; see agents.teams");
  Opponents opponents{Opponents::Seating::kOtherTeams};
  try {
    if (name != "auto" && name != "random") opponents.policies = list_policies(name);
  } catch (const Error& error) {
    config.complain(key, fmt::format("expected none, random or a checkpoint: {}", error.what()));
  }
  return opponents;
}

void read_evaluation(ConfigReader& config, const EnvReadOptions& reading, Settings& settings) {
  settings.eval = {config.integer("eval.every_steps", 50'000, {0}), config.integer("eval.episodes", 20, {0, kMaxSlots}),
                   config.integer("eval.max_steps", 100'000, {1}), config.flag("eval.deterministic", true)};
  if (!settings.eval.deterministic && settings.algorithm && !settings.algorithm->is_stochastic())
    config.complain("eval.deterministic",
                    "can be false only for a policy that is a distribution, as those of ppo, mappo, a2c and sac are");
  settings.eval.opponents = read_opponents(config, settings);
  const Value changes = config.mapping("eval.env");
  settings.eval_environment = evaluation_environment(settings.document, changes);
  if (changes.items.empty() || !settings.env_spec || config.has_problems()) return;
  const Spaces trained = settings.eval_env_spec->spaces();
  ConfigReader own(settings.eval_environment);
  settings.eval_env_spec = read_env_spec(own, reading);
  own.finish();
  if (settings.eval_env_spec->spaces() == trained) return;
  config.complain("eval.env", fmt::format("must keep the spaces and bounds; the environment {}, and with this it {}",
                                          trained.describe(), settings.eval_env_spec->spaces().describe()));
}

Settings read_keys(const Document& written, const EnvContext& context, bool examine_env) {
  const Document document = with_absolute_env_file(written);
  Settings settings;
  settings.document = document;
  settings.env_context = context;
  // Examining the environment needs the timeout, which comes last in the resolved config.
  ConfigReader ahead(document);
  const AgentTraining training = agent_training(ahead);
  const EnvReadOptions reading{.context = settings.env_context,
                               .stall_timeout_seconds = read_stall_timeout(ahead),
                               .examine = examine_env,
                               .global_state = training == AgentTraining::kCentralCritic};

  ConfigReader config(document);
  config.fix_on_resume({"seed", "env.id", "env.count"});
  settings.seed = config.integer("seed", 1, {0, std::numeric_limits<Index>::max()});
  settings.total_steps = config.integer("total_steps", std::nullopt, {1});
  settings.env_spec = settings.eval_env_spec = read_env_spec(config, reading);
  if (settings.env_spec && settings.env_spec->needs_observation_normalizer())
    config.turn_on("algorithm.normalize_observations");
  if (settings.env_spec && settings.env_spec->needs_reward_normalizer()) config.turn_on("algorithm.normalize_rewards");
  settings.slots = config.integer("env.count", 8, {1, kMaxSlots});
  read_actors(config, settings);
  const Spaces* spaces = settings.env_spec ? &settings.env_spec->spaces() : nullptr;
  settings.agents = read_agents(config, spaces, training, settings.total_steps);
  if (training == AgentTraining::kOneNetwork && spaces != nullptr && !spaces->agents.empty())
    settings.env_spec = with_simultaneous_agents(settings.env_spec, settings.agents.groups.front());
  settings.algorithm = read_algorithm(config, {settings.env_spec.get(), settings.slots, settings.total_steps,
                                               settings.agents.trains_groups() ? &settings.agents : nullptr});

  read_device(config, settings);
  settings.memory.host_limit = config.optional_bytes("memory.host_limit", "auto");
  settings.micro_batch_rows = config.optional_integer("memory.micro_batch", "auto", {1});
  read_evaluation(config, reading, settings);
  settings.checkpoint.every_steps = config.integer("checkpoint.every_steps", 100'000, {0});
  settings.checkpoint.every_seconds = config.optional_seconds("checkpoint.every_time", "null");
  settings.checkpoint.keep = config.integer("checkpoint.keep", 3, {1});
  settings.report_every_steps = config.optional_integer("report.every_steps", "auto", {1})
                                    .value_or(std::clamp<Index>(settings.total_steps / 100, 1, 100'000));
  settings.stop.after_steps = config.optional_integer("stop.after_steps", "null", {1});
  settings.stop.after_seconds = config.optional_seconds("stop.after_time", "null");
  settings.stop.at_return = config.optional_real("stop.at_return", "null", {});
  if (settings.stop.at_return && !settings.eval.enabled())
    config.complain("stop.at_return", "needs evaluations; set eval.every_steps and eval.episodes above 0");
  settings.stop.stall_timeout_seconds = read_stall_timeout(config);
  settings.resolved = config.finish();
  return settings;
}

}  // namespace

bool DeviceSettings::cpus_use_bf16() const { return gpu_paths.bf16 == true && !some_cpu_lacks_bf16 && cpu_has_bf16(); }

Settings Settings::read(const Document& document, const EnvContext& context) {
  return read_keys(document, context, true);
}

Settings Settings::read_on_all_ranks(const Document& document, const Group& world, const EnvContext& context) {
  Settings settings;
  world.run_or_fail_all([&] {
    if (world.is_first()) settings = read(document, context);
  });
  // Measurements differ a little from one time to the next, and all ranks must make the same plan.
  const std::string probed = world.broadcast(serialize_probed(settings.env_context));
  world.run_or_fail_all([&] {
    if (!world.is_first()) settings = read(document, {context.callers_plugin, deserialize_probed(probed)});
  });
  return settings;
}

Settings Settings::resolve(const Document& document) { return read_keys(document, {}, false); }

std::shared_ptr<const EnvSpec> read_environment(const Document& document, EnvContext& context) {
  ConfigReader config(document);
  std::shared_ptr<const EnvSpec> env_spec = read_env_spec(config, {context, read_stall_timeout(config)});
  config.finish();
  return env_spec;
}

std::vector<PolicyDescription> Settings::describe_policies() const {
  if (agents.groups.empty()) return {algorithm->describe_policy(env_spec->spaces())};
  std::vector<PolicyDescription> policies;
  for (const AgentGroup& group : agents.groups) {
    const Spaces& spaces = agents.trains_groups() ? group.spaces : env_spec->spaces();
    PolicyDescription& policy = policies.emplace_back(algorithm->describe_group(spaces, agents.entry_prefix(group)));
    policy.group = group.name;
    for (const Index agent : group.members) policy.agents.push_back(agents.names[agent]);
  }
  return policies;
}

std::shared_ptr<const EnvSpec> Settings::env_spec_with_frames() const {
  ConfigReader config(eval_environment);
  EnvContext context = env_context;
  return read_env_spec(config,
                       {.context = context, .stall_timeout_seconds = stop.stall_timeout_seconds, .frames = true});
}

bool Settings::is_fixed_on_resume(const std::string& key) const {
  return key != "network.init_from" && std::ranges::any_of(resolved.fixed_on_resume(), [&](const std::string& fixed) {
           return is_within(key, fixed);
         });
}

void Settings::apply_placement(const Machine& machine, Index rank) {
  // Ranks have equal work and wait for the slowest, so more workers than it has would only take memory.
  resources = {rank, std::ranges::min(machine.placements, {}, &RankPlacement::threads).threads,
               machine.placements[rank].gpu.uuid};
  actors.cores = std::ranges::min(machine.placements, {}, &RankPlacement::cores).cores;
  // Variants of this config, such as those that a refusal suggests, are then planned with as many. `resolved` keeps
  // what the user wrote.
  document.override_with(fmt::format("actors.threads={}", std::min(resources.threads, kMaxThreads)));
}

void Settings::check_ranks(Index ranks) const {
  if (ranks <= slots) return;
  if (resumes)
    bad_input("this run has {0} slots, so it can be resumed on at most {0} ranks, and not on {1}", slots, ranks);
  bad_input("env.count is {} for the whole job, fewer than its {} ranks; use env.count={} or fewer ranks", slots, ranks,
            ranks);
}

}  // namespace lockstep
