#include "eval/evaluate.hpp"

#include <algorithm>

#include "checkpoint/policy_file.hpp"
#include "checkpoint/state_files.hpp"
#include "core/text.hpp"
#include "device/rank_memory.hpp"
#include "eval/video.hpp"
#include "plan/planner.hpp"
#include "runtime/hardware.hpp"
#include "runtime/stored_settings.hpp"

namespace lockstep {
namespace {

constexpr Index kDefaultEpisodes = 20;

struct EvalCheckpoint {
  Index step = 0;
  std::string config;
  std::vector<StoredPolicy> policies;
};

Index evaluation_rows(const Settings& settings, Index ranks) {
  return Evaluator::batch_slots(settings.eval, ranks) * settings.eval_env_spec->spaces().agent_count();
}

struct EvalComponents {
  EvalComponents(const MemoryScope& memory, const std::vector<StoredPolicy>& stored, const Settings& settings,
                 Index ranks, LstmSpaces spaces)
      : policies(memory, stored, {.rows = evaluation_rows(settings, ranks), .lstm = spaces}),
        evaluator(memory, settings, policies.all(), ranks),
        files(memory) {
    settings.eval_env_spec->declare_common(memory);
  }

  LoadedPolicies policies;
  Evaluator evaluator;
  StateFiles files;
};

EvalCheckpoint find_checkpoint(const Group& world, const Path& checkpoint) {
  Path model;
  world.run_or_fail_all([&] {
    if (world.is_first()) model = PolicyFile(checkpoint).path();
  });
  model = world.broadcast(model.string());
  EvalCheckpoint saved;
  world.run_or_fail_all([&] {
    const PolicyFile file(model);
    saved = {file.header().step, file.header().config, list_policies(model)};
  });
  return saved;
}

// A policy does not see labels, so it can play with or without them.
void fit_to_spaces(StoredPolicy& saved, const Spaces& spaces) {
  PolicyDescription& description = saved.description;
  if (spaces.is_multi_agent()) {
    agents_played_by(description, spaces, saved.model.string());
    return;
  }
  const auto seen = [](Spaces all) {
    std::erase_if(all.observations, [](const ObservationEntry& entry) { return entry.label_classes > 0; });
    return all;
  };
  if (seen(description.spaces) != seen(spaces)) {
    bad_input("{}: the policy {}, but the environment {}", saved.model.string(), description.spaces.describe(),
              spaces.describe());
  }
  description.unseen = PolicyDescription::with_inputs(spaces, description.inputs()).unseen;
  description.spaces.observations = spaces.observations;
  // Such a policy keeps the bounds that it was scaled to, even one at the largest float.
  if (!description.has_bounded_actions()) description.spaces.actions = spaces.actions;
}

bool names_environment(const EvalRequest& request) {
  const Document overrides = Document{}.with(request.overrides);
  return std::ranges::count(overrides.settings, "env.id", &Setting::key) > 0;
}

Document evaluation_config(const EvalCheckpoint& saved, const EvalRequest& request, bool keeps_options) {
  Document document = stored_config(saved.config, saved.policies.front().description, saved.policies.front().model);
  // These described the machine that trained it.
  std::erase_if(document.settings, [](const Setting& setting) {
    return is_in_any(setting.key, {"env.device", "device", "memory", "actors"});
  });
  if (!request.partner.empty())
    std::erase_if(document.settings, [](const Setting& setting) { return setting.key == "eval.opponent"; });
  // Labels may be turned off.
  std::erase_if(document.settings, [](const Setting& setting) { return setting.key == "algorithm.label_weight"; });
  if (!keeps_options) {
    std::erase_if(document.settings, [](const Setting& setting) {
      return is_in_any(setting.key, {"env.options", "eval.env", "algorithm.initial_log_std", "algorithm.scale_actions",
                                     "algorithm.bounds_weight"});
    });
  }
  // What the command says of the environment overrules the run's eval.env.
  const Document overrides = Document{}.with(request.overrides);
  for (const Setting& given : overrides.settings) {
    if (!is_within(given.key, "env")) continue;
    std::erase_if(document.settings, [&](const Setting& old) { return is_within(old.key, "eval." + given.key); });
  }
  return document.with(request.overrides);
}

void refuse_training_overrides(const Document& document) {
  for (const Setting& setting : document.settings) {
    const bool applies = is_in_any(setting.key, {"seed", "env", "eval", "device", "memory", "actors", "agents.teams"});
    if (!setting.from_override || (applies && setting.key != "env.count")) continue;
    bad_input(
        "{}: {}: does not apply to eval, which takes seed, agents.teams, the env section except env.count, and the "
        "eval, device, memory and actors sections",
        setting.where, printable(setting.key));
  }
}

// An environment that the command names may be the run's own, moved or renamed, or one that has other options.
Settings read_evaluation_settings(const Group& world, const EvalCheckpoint& saved, const EvalRequest& request,
                                  Console& console) {
  const auto read = [&](bool keeps_options) {
    Document document;
    world.run_or_fail_all([&] { document = evaluation_config(saved, request, keeps_options); });
    return Settings::read_on_all_ranks(document, world);
  };
  try {
    return read(true);
  } catch (const Error& refusal) {
    if (refusal.code() != ExitCode::kBadInput || !names_environment(request)) throw;
    Settings settings = read(false);
    console.warn(
        fmt::format("playing without the run's env.options, which this environment refuses: {}", refusal.what()));
    return settings;
  }
}

Plan plan_evaluation(const Machine& machine, const std::vector<StoredPolicy>& policies, const Settings& settings,
                     const GpuPaths& paths, LstmSpaces spaces = {}) {
  MemoryNeeds needs;
  const EvalComponents components(MemoryScope(needs.layout), policies, settings, machine.ranks(), spaces);
  if (machine.uses_gpus()) {
    add_gpu_needs(needs, paths);
  } else {
    for (const Policy* policy : components.evaluator.players().policies()) add_cpu_needs(needs, policy->network());
  }
  return make_plan(machine, settings.memory, [&](Index) -> const MemoryNeeds& { return needs; });
}

// Returns what cuDNN's LSTMs need.
LstmSpaces open_hardware(const Group& world, Hardware& hardware, const std::vector<StoredPolicy>& policies,
                         const Settings& settings) {
  const Index rows = evaluation_rows(settings, world.size());
  NetworkShapes shapes{.limits = {rows}, .acting_rows = rows, .learns = false};
  for (const StoredPolicy& saved : policies) shapes.graphs.push_back(saved.description.graph);
  for (const StoredPolicy& saved : settings.eval.opponents.policies) shapes.graphs.push_back(saved.description.graph);
  GpuPaths paths =
      paths_to_try(complete(settings.device.gpu_paths, {.tf32 = false}), shapes.graphs, hardware.machine());
  paths.graphs.reset();
  paths.bf16.reset();  // a saved policy is scored in full precision
  const auto require_fit = [&](const Machine& machine) {
    world.run_or_fail_all([&] {
      const Plan plan = plan_evaluation(machine, policies, settings, paths);
      if (!plan.fits()) does_not_fit("{}", plan.shortfalls.front().message);
    });
  };
  if (!hardware.machine().uses_gpus()) hardware.measure_onednn();
  require_fit(hardware.machine().without_gpu_libraries());
  hardware.open(shapes.graphs, paths, [&] { require_fit(hardware.machine()); });
  if (hardware.path_choice() == nullptr) return {};
  return hardware.path_choice()->choose_methods(shapes, [&](LstmSpaces spaces) {
    const bool fits = plan_evaluation(hardware.machine(), policies, settings, paths, spaces).fits();
    return fits ? "" : "the workspace of cuDNN's LSTMs does not fit in the budget";
  });
}

}  // namespace

EvalResult evaluate(const Group& world, const EvalRequest& request) {
  EvalCheckpoint checkpoint = find_checkpoint(world, request.checkpoint);
  std::vector<StoredPolicy>& policies = checkpoint.policies;
  const EvalCheckpoint partner = request.partner.empty() ? EvalCheckpoint() : find_checkpoint(world, request.partner);
  Console console(world);
  Settings settings = read_evaluation_settings(world, checkpoint, request, console);
  if (!request.partner.empty()) settings.eval.opponents = {Opponents::Seating::kEverySecond, partner.policies};
  settings.eval.episodes =
      request.episodes.value_or(settings.eval.episodes > 0 ? settings.eval.episodes : kDefaultEpisodes);
  world.run_or_fail_all([&] {
    refuse_training_overrides(settings.document);
    const Spaces& spaces = settings.eval_env_spec->spaces();
    if (!request.partner.empty() && spaces.agent_count() == 1)
      bad_input("--partner needs an environment with several players, and this has one");
    for (StoredPolicy& saved : policies) fit_to_spaces(saved, spaces);
    for (StoredPolicy& saved : settings.eval.opponents.policies) fit_to_spaces(saved, spaces);
  });

  Hardware hardware(world, settings, console);
  settings.apply_placement(hardware.machine(), world.rank());
  const LstmSpaces spaces = open_hardware(world, hardware, policies, settings);
  // First, so that an environment that cannot render is refused at once.
  world.run_or_fail_all([&] {
    if (world.is_first() && !request.video.empty()) write_video(settings, policies, request.video);
  });
  std::unique_ptr<RankMemory> memory;
  ThreadPool threads(std::min(
      hardware.threads(), settings.eval_env_spec->useful_threads(Evaluator::batch_slots(settings.eval, world.size()))));
  std::optional<EvalComponents> components;
  world.run_or_fail_all([&] {
    memory = RankMemory::make(hardware.device(), [&](const MemoryScope& scope) {
      components.emplace(scope, policies, settings, world.size(), spaces);
    });
  });
  if (PathChoice* choice = hardware.path_choice()) choice->choose_copies(components->files.staging());
  world.run_or_fail_all([&] {
    components->policies.load(hardware.device(), components->files);
    components->evaluator.players().load_opponents(hardware.device(), components->files);
    components->evaluator.environment().open(threads);
  });
  return {checkpoint.step,
          components->evaluator.run(hardware.device(), world, settings.seed, [] { return false; }).value()};
}

}  // namespace lockstep
