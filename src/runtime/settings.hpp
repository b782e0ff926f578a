#pragma once

#include <memory>
#include <optional>
#include <string>

#include "algorithms/learner.hpp"
#include "config/document.hpp"
#include "config/resolved.hpp"
#include "distributed/group.hpp"
#include "memory/plan.hpp"

namespace lockstep {

enum class DeviceKind { kAuto, kCuda, kCpu };

struct EvalSettings {
  Index every_steps = 0;
  Index episodes = 0;
  Index max_steps = 0;
  bool deterministic = true;

  bool enabled() const { return every_steps > 0 && episodes > 0; }
};

// A config, read and checked. docs/config.md describes each key.
struct Settings {
  Document document;
  ResolvedConfig resolved;
  bool resumes = false;  // so that some keys cannot be changed

  std::uint64_t seed = 0;
  Index total_steps = 0;
  std::shared_ptr<const EnvSpec> env_spec;
  Index slots = 0;
  std::optional<Index> threads;
  bool acts_on_cpu = false;
  std::optional<bool> overlap;
  EnvResources resources;  // complete after apply_placement()
  std::shared_ptr<const AlgorithmConfig> algorithm;

  DeviceKind device_kind = DeviceKind::kAuto;
  GpuPaths gpu_paths;
  Bytes gpu_context_bytes = 0;  // the estimate
  std::optional<Index> network_threads;
  MemoryRules memory;
  std::optional<Index> micro_batch_rows;
  EvalSettings eval;
  Document eval_environment;
  std::shared_ptr<const EnvSpec> eval_env_spec;  // `env_spec`, unless eval.env changes it
  Index checkpoint_every_steps = 0;
  std::optional<double> checkpoint_every_seconds;
  Index checkpoints_kept = 0;
  Index report_every_steps = 0;
  std::optional<Index> stop_after_steps;
  std::optional<double> stop_after_seconds;
  double stall_timeout_seconds = 0;

  static Settings read(const Document& document);
  // Every rank calls it. Only the first examines the environment, and the others take its findings.
  static Settings read(const Document& document, const Group& world);
  // The settings of a config that will not be run, so that its environment need not exist.
  static Settings resolve(const Document& document);

  // The task of evaluation, made so that it renders if it can.
  std::shared_ptr<const EnvSpec> env_spec_with_frames() const;

  // Decides what the environments get of the machine. Comes before planning.
  void apply_placement(const Machine& machine, Index rank);

  // Refuses more ranks than slots.
  void check_ranks(Index ranks) const;
};

// The task of a config that has nothing but its env section, without env.count.
std::shared_ptr<const EnvSpec> read_environment(const Document& document);

}  // namespace lockstep
