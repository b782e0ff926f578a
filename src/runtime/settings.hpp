#pragma once

#include <memory>
#include <optional>
#include <string>

#include "algorithms/algorithm_config.hpp"
#include "checkpoint/stored_policy.hpp"
#include "config/document.hpp"
#include "config/resolved.hpp"
#include "distributed/group.hpp"
#include "env/env_context.hpp"
#include "memory/plan.hpp"

namespace lockstep {

enum class DeviceKind { kAuto, kCuda, kCpu };

struct DeviceSettings {
  DeviceKind kind = DeviceKind::kAuto;
  GpuPaths gpu_paths;
  bool some_cpu_lacks_bf16 = false;  // on any rank, once they have compared

  // Of a job without GPUs.
  bool cpus_use_bf16() const;
  Bytes context_bytes = 0;  // the estimate
  std::optional<Index> threads;
};

struct ActorSettings {
  std::optional<Index> threads;
  bool on_cpu = false;
  std::optional<bool> overlap;
  Index cores = 1;  // of the rank that has fewest, after apply_placement()
};

// Who plays the other agents, where a policy does not play them all.
struct Opponents {
  enum class Seating {
    kNone,
    kOtherTeams,   // the policy plays one team, the next in each episode
    kEverySecond,  // as partners
  };

  Seating seating = Seating::kNone;
  std::vector<StoredPolicy> policies = {};  // empty for random play
};

struct EvalSettings {
  Index every_steps = 0;
  Index episodes = 0;
  Index max_steps = 0;
  bool deterministic = true;
  Opponents opponents = {};

  bool enabled() const { return every_steps > 0 && episodes > 0; }
  ActMode mode() const { return deterministic ? ActMode::kGreedy : ActMode::kExplore; }
};

struct CheckpointSettings {
  Index every_steps = 0;
  std::optional<double> every_seconds;
  Index keep = 0;
};

struct StopSettings {
  std::optional<Index> after_steps;
  std::optional<double> at_return;
  std::optional<double> after_seconds;
  double stall_timeout_seconds = 0;
};

// A config, read and checked. docs/reference/config.md describes each key.
struct Settings {
  Document document;
  ResolvedConfig resolved;
  EnvContext env_context;  // for reading a variant of this config without examining its environment again
  bool resumes = false;    // so that some keys cannot be changed

  std::uint64_t seed = 0;
  Index total_steps = 0;
  std::shared_ptr<const EnvSpec> env_spec;  // as the algorithm takes it
  AgentSettings agents;
  Index slots = 0;
  ActorSettings actors;
  EnvResources resources;  // complete after apply_placement()
  std::shared_ptr<const AlgorithmConfig> algorithm;
  DeviceSettings device;
  MemoryRules memory;
  std::optional<Index> micro_batch_rows;
  EvalSettings eval;
  Document eval_environment;
  std::shared_ptr<const EnvSpec> eval_env_spec;  // as it comes, with the changes of eval.env
  CheckpointSettings checkpoint;
  Index report_every_steps = 0;
  StopSettings stop;

  static Settings read(const Document& document, const EnvContext& context = {});
  // Every rank calls it. Only the first examines the environment, and the others take what it found.
  static Settings read_on_all_ranks(const Document& document, const Group& world, const EnvContext& context = {});
  // The settings of a config that will not be run, so that its environment need not exist.
  static Settings resolve(const Document& document);

  // One for each group of agents, or the only one.
  std::vector<PolicyDescription> describe_policies() const;
  // The environment of evaluation, made so that it renders if it can.
  std::shared_ptr<const EnvSpec> env_spec_with_frames() const;
  // Whether saved state depends on the key.
  bool is_fixed_on_resume(const std::string& key) const;
  // Decides what the environments get of the machine. Comes before planning.
  void apply_placement(const Machine& machine, Index rank);

  // Refuses more ranks than slots.
  void check_ranks(Index ranks) const;
};

// The environment of a config that has nothing but its env section, without env.count.
std::shared_ptr<const EnvSpec> read_environment(const Document& document, EnvContext& context);

}  // namespace lockstep
