#include "runtime/settings.hpp"

#include <algorithm>

#include "algorithms/off_policy/d4pg/d4pg_config.hpp"
#include "algorithms/off_policy/her/her_config.hpp"
#include "algorithms/off_policy/r2d2/r2d2_config.hpp"
#include "algorithms/on_policy/a2c/a2c_config.hpp"
#include "algorithms/on_policy/ppo/ppo_config.hpp"
#include "env/python/probe.hpp"
#include "env/registry.hpp"

namespace lockstep {
namespace {

constexpr Index kMaxSlots = Index{1} << 30;
constexpr Index kMaxThreads = 4096;

std::shared_ptr<const AlgorithmConfig> read_algorithm(ConfigReader& config, const EnvSpec* env_spec, Index slots,
                                                      Index total_steps) {
  const std::string name = config.choice("algorithm.name", std::nullopt, {"ppo", "a2c", "her", "d4pg", "r2d2"});
  if (name == "r2d2") return read_r2d2(config, env_spec, slots);
  if (name == "her") return read_her(config, env_spec, slots);
  if (name == "d4pg") return read_d4pg(config, env_spec, slots);
  if (name == "a2c") return read_a2c(config, env_spec, total_steps);
  if (name == "ppo") return read_ppo(config, env_spec, slots, total_steps);
  config.skip("algorithm");
  config.skip("network");
  config.skip("replay");
  return nullptr;
}

std::optional<bool> read_gpu_path(ConfigReader& config, const GpuPath& path) {
  const std::string key = fmt::format("device.{}", path.key);
  if (path.is_flag()) return config.optional_flag(key, "auto");
  const std::string name = config.choice(key, "auto", {"auto", path.fast, path.plain});
  return name == "auto" ? std::nullopt : std::optional(name == path.fast);
}

void read_device(ConfigReader& config, Settings& settings) {
  const std::string kind = config.choice("device.kind", "auto", {"auto", "cuda", "cpu"});
  if (kind != "auto") settings.device_kind = kind == "cuda" ? DeviceKind::kCuda : DeviceKind::kCpu;
  Fractions& fractions = settings.memory.fractions;
  fractions.values =
      config.optional_reals("device.memory_fraction", "auto", Interval::above(0, 1), fractions.by_local_rank);
  if (kind == "cpu" && !fractions.values.empty()) {
    config.complain("device.memory_fraction", "does not apply when device.kind is cpu; set it to auto");
  }
  settings.gpu_context_bytes = config.optional_bytes("device.context_size", "auto").value_or(reserve::kContext);
  for (const GpuPath& path : kGpuPaths) settings.gpu_paths.*path.choice = read_gpu_path(config, path);
  settings.network_threads = config.optional_integer("device.threads", "auto", {1, kMaxThreads});
}

void read_actors(ConfigReader& config, Settings& settings) {
  settings.threads = config.optional_integer("actors.threads", "auto", {1, kMaxThreads});
  settings.resources.threads = settings.threads.value_or(1);
  settings.acts_on_cpu =
      config.choice("actors.device", "auto", {"auto", "cpu"}, "; auto is wherever device.kind learns") == "cpu";
  const std::string overlap = config.choice("actors.overlap", "auto", {"auto", "true", "false"});
  if (overlap != "auto") settings.overlap = overlap == "true";
}

double read_stall_timeout(ConfigReader& config) { return config.seconds("stop.stall_timeout", "10min"); }

// The env section, with eval.env merged into it.
Document evaluation_environment(const Document& document, const Value& changes) {
  Document merged = document;
  std::erase_if(merged.settings,
                [](const Setting& old) { return !is_within(old.key, "env") || old.key == "env.count"; });
  for (Setting& setting : merged.settings) setting.from_override = false;
  if (changes.items.empty()) return merged;
  merged.override_with("env=" + changes.yaml());
  for (Setting& setting : merged.settings) {
    if (setting.from_override) setting.where = "eval.env";
  }
  return merged;
}

void read_evaluation(ConfigReader& config, const EnvReadOptions& reading, Settings& settings) {
  settings.eval = {config.integer("eval.every_steps", 50'000, {0}), config.integer("eval.episodes", 20, {0, kMaxSlots}),
                   config.integer("eval.max_steps", 100'000, {1}), config.flag("eval.deterministic", true)};
  if (!settings.eval.deterministic && settings.algorithm && !settings.algorithm->is_stochastic())
    config.complain("eval.deterministic", "can be false only for ppo and a2c, whose policies are distributions");
  const Value changes = config.mapping("eval.env");
  settings.eval_environment = evaluation_environment(settings.document, changes);
  settings.eval_env_spec = settings.env_spec;
  if (changes.items.empty() || !settings.env_spec || config.has_problems()) return;
  ConfigReader own(settings.eval_environment);
  settings.eval_env_spec = read_env_spec(own, reading);
  own.finish();
  if (settings.eval_env_spec->spaces() == settings.env_spec->spaces()) return;
  config.complain("eval.env",
                  fmt::format("must keep the spaces and bounds; the environment {}, and with this it {}",
                              settings.env_spec->spaces().describe(), settings.eval_env_spec->spaces().describe()));
}

Settings read_keys(const Document& document, bool examine_env) {
  // The task needs it before its turn comes.
  ConfigReader ahead(document);
  const EnvReadOptions reading{read_stall_timeout(ahead), examine_env};

  ConfigReader config(document);
  Settings settings;
  settings.document = document;
  settings.seed = config.integer("seed", 1, {0, std::numeric_limits<Index>::max()});
  settings.total_steps = config.integer("total_steps", std::nullopt, {1});
  settings.env_spec = read_env_spec(config, reading);
  if (settings.env_spec && settings.env_spec->needs_observation_normalizer())
    config.turn_on("algorithm.normalize_observations");
  if (settings.env_spec && settings.env_spec->needs_reward_normalizer()) config.turn_on("algorithm.normalize_rewards");
  settings.slots = config.integer("env.count", 8, {1, kMaxSlots});
  read_actors(config, settings);
  settings.algorithm = read_algorithm(config, settings.env_spec.get(), settings.slots, settings.total_steps);

  read_device(config, settings);
  settings.memory.host_limit = config.optional_bytes("memory.host_limit", "auto");
  settings.micro_batch_rows = config.optional_integer("memory.micro_batch", "auto", {1});
  read_evaluation(config, reading, settings);
  settings.checkpoint_every_steps = config.integer("checkpoint.every_steps", 100'000, {0});
  settings.checkpoint_every_seconds = config.optional_seconds("checkpoint.every_time", "null");
  settings.checkpoints_kept = config.integer("checkpoint.keep", 3, {1});
  settings.report_every_steps = config.optional_integer("report.every_steps", "auto", {1})
                                    .value_or(std::clamp<Index>(settings.total_steps / 100, 1, 100'000));
  settings.stop_after_steps = config.optional_integer("stop.after_steps", "null", {1});
  settings.stop_after_seconds = config.optional_seconds("stop.after_time", "null");
  settings.stall_timeout_seconds = read_stall_timeout(config);
  settings.resolved = config.finish();
  return settings;
}

}  // namespace

Settings Settings::read(const Document& document) { return read_keys(document, true); }

Settings Settings::read(const Document& document, const Group& world) {
  forget_findings();
  Settings settings;
  world.run_or_fail_all([&] {
    if (world.is_first()) settings = read(document);
  });
  // Measurements differ a little from one time to the next, and all ranks must draw up the same plan.
  const std::string probed = world.broadcast(export_findings());
  world.run_or_fail_all([&] {
    if (world.is_first()) return;
    import_findings(probed);
    settings = read(document);
  });
  return settings;
}

Settings Settings::resolve(const Document& document) { return read_keys(document, false); }

std::shared_ptr<const EnvSpec> read_environment(const Document& document) {
  ConfigReader config(document);
  std::shared_ptr<const EnvSpec> env_spec = read_env_spec(config, {read_stall_timeout(config)});
  config.finish();
  return env_spec;
}

std::shared_ptr<const EnvSpec> Settings::env_spec_with_frames() const {
  ConfigReader config(eval_environment);
  return read_env_spec(config, {stall_timeout_seconds, true, true});
}

void Settings::apply_placement(const Machine& machine, Index rank) {
  // Ranks have equal work and wait for the slowest, so more workers than it has would only take memory.
  resources = {rank, std::ranges::min(machine.placements, {}, &RankPlacement::threads).threads,
               machine.placements[rank].gpu.uuid};
  // Variants of this config, such as remedies, are then planned with as many. `resolved` keeps what the user wrote.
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
