#include "train/evaluate.hpp"

#include <algorithm>

#include "checkpoint/policy_file.hpp"
#include "checkpoint/state_files.hpp"
#include "core/text.hpp"
#include "train/hardware.hpp"
#include "train/planner.hpp"
#include "train/rank_memory.hpp"
#include "train/stored_settings.hpp"
#include "train/video.hpp"

namespace lockstep {
namespace {

constexpr Index kDefaultEpisodes = 20;

// A policy with the arrays of its checkpoint.
struct Entrant {
  Path model;
  Index step = 0;
  std::string config;
  PolicyDescription description;
};

Index evaluation_rows(const Settings& settings, Index ranks) {
  return Evaluator::batch_slots(settings.eval, ranks) * settings.task->spaces().players;
}

struct Table {
  Table(const Declarations& memory, const std::vector<Entrant>& entrants, const Settings& settings, Index ranks,
        LstmSpaces spaces)
      : room{.rows = evaluation_rows(settings, ranks), .lstm = spaces},
        policy(memory, entrants.front().description, room),
        evaluator(memory, *settings.eval_task, policy.description().graph, settings.eval, ranks, settings.lodging),
        files(memory) {
    settings.eval_task->declare_common(memory);
    if (entrants.size() > 1)
      evaluator.add_partner(memory, partner.emplace(memory.within("partner"), entrants.back().description, room));
  }

  Room room;
  Policy policy;
  std::optional<Policy> partner;
  Evaluator evaluator;
  StateFiles files;
};

Entrant find_entrant(const Group& world, const Path& checkpoint) {
  Entrant entrant;
  world.together([&] {
    if (world.is_first()) entrant.model = PolicyFile(checkpoint).path();
  });
  entrant.model = world.broadcast(entrant.model.string());
  world.together([&] {
    const PolicyFile file(entrant.model);
    entrant = {entrant.model, file.header().step, file.header().config, file.header().description};
  });
  return entrant;
}

// A policy does not see labels, so it can play with or without them.
void seat(Entrant& entrant, const Spaces& spaces) {
  const auto seen = [](Spaces all) {
    std::erase_if(all.observations, [](const ObservationEntry& entry) { return entry.label_classes > 0; });
    return all;
  };
  PolicyDescription& description = entrant.description;
  if (seen(description.spaces) != seen(spaces)) {
    bad_input("{}: the policy {}, but the environment {}", entrant.model.string(), description.spaces.describe(),
              spaces.describe());
  }
  description.unseen = PolicyDescription::with_inputs(spaces, description.inputs()).unseen;
  description.spaces.observations = spaces.observations;
  // A deterministic policy keeps the bounds that it was scaled to, even one at the largest float.
  if (!description.deterministic) description.spaces.actions = spaces.actions;
}

// Under the names that it has in a checkpoint.
StateList state_of(const StateList& state, bool partner) {
  constexpr std::string_view kPrefix = "partner/";
  StateList part;
  for (StateEntry entry : state) {
    if (entry.name.starts_with(kPrefix) != partner) continue;
    entry.name.erase(0, partner ? kPrefix.size() : 0);
    part.push_back(std::move(entry));
  }
  return part;
}

bool names_environment(const EvalRequest& request) {
  const Document overrides = Document{}.with(request.overrides);
  return std::ranges::count(overrides.settings, "env.id", &Setting::key) > 0;
}

Document evaluation_config(const Entrant& entrant, const EvalRequest& request, bool keeps_options) {
  Document document = stored_config(entrant.config, entrant.description, entrant.model);
  // These described the machine that trained it.
  std::erase_if(document.settings, [](const Setting& setting) {
    return is_in_any(setting.key, {"device", "memory", "actors"});
  });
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
    const bool applies = is_in_any(setting.key, {"seed", "env", "eval", "device", "memory", "actors"});
    if (!setting.from_override || (applies && setting.key != "env.count")) continue;
    bad_input(
        "{}: {}: does not apply to eval, which takes seed, the env section except env.count, and the eval, device, "
        "memory and actors sections",
        setting.where, printable(setting.key));
  }
}

// An environment that the command names may be the run's own, moved or renamed, or one that has other options.
Settings read_evaluation_settings(const Group& world, const Entrant& entrant, const EvalRequest& request,
                                  Console& console) {
  const auto read = [&](bool keeps_options) {
    Document document;
    world.together([&] { document = evaluation_config(entrant, request, keeps_options); });
    return Settings::read(document, world);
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

Plan plan_evaluation(const Machine& machine, const std::vector<Entrant>& entrants, const Settings& settings,
                     const GpuPaths& paths, LstmSpaces spaces = {}) {
  Demand demand;
  const Table table(Declarations(demand.ledger), entrants, settings, machine.ranks(), spaces);
  if (machine.uses_gpus()) {
    add_gpu_demand(demand, paths);
  } else {
    add_cpu_demand(demand, table.policy.network());
    if (table.partner) add_cpu_demand(demand, table.partner->network());
  }
  return draw_up_plan(machine, settings.memory, [&](Index) -> const Demand& { return demand; });
}

// Returns what cuDNN's LSTMs need.
LstmSpaces open_hardware(const Group& world, Hardware& hardware, const std::vector<Entrant>& entrants,
                         const Settings& settings) {
  const Index rows = evaluation_rows(settings, world.size());
  NetworkShapes shapes{.room = {rows}, .acting_rows = rows, .learns = false};
  for (const Entrant& entrant : entrants) shapes.graphs.push_back(entrant.description.graph);
  GpuPaths paths = paths_to_try(complete(settings.gpu_paths, {.tf32 = false}), shapes.graphs, hardware.machine());
  paths.graphs.reset();
  const auto require_fit = [&](const Machine& machine) {
    world.together([&] {
      const Plan plan = plan_evaluation(machine, entrants, settings, paths);
      if (!plan.fits()) does_not_fit("{}", plan.shortfalls.front().message);
    });
  };
  if (!hardware.machine().uses_gpus()) hardware.measure_onednn();
  require_fit(hardware.machine().without_gpu_libraries());
  hardware.open(shapes.graphs, paths, [&] { require_fit(hardware.machine()); });
  if (hardware.path_choice() == nullptr) return {};
  return hardware.path_choice()->choose_methods(shapes, [&](LstmSpaces spaces) {
    const bool fits = plan_evaluation(hardware.machine(), entrants, settings, paths, spaces).fits();
    return fits ? "" : "the workspace of cuDNN's LSTMs does not fit in the budget";
  });
}

}  // namespace

EvalResult evaluate(const Group& world, const EvalRequest& request) {
  std::vector<Entrant> entrants = {find_entrant(world, request.checkpoint)};
  if (!request.partner.empty()) entrants.push_back(find_entrant(world, request.partner));
  Console console(world);
  Settings settings = read_evaluation_settings(world, entrants.front(), request, console);
  settings.eval.episodes =
      request.episodes.value_or(settings.eval.episodes > 0 ? settings.eval.episodes : kDefaultEpisodes);
  world.together([&] {
    refuse_training_overrides(settings.document);
    if (entrants.size() > 1 && settings.task->spaces().players == 1)
      bad_input("--partner needs an environment with several players, and this has one");
    if (entrants.size() > 1 && !request.video.empty()) bad_input("--video films one policy; leave out --partner");
    for (Entrant& entrant : entrants) seat(entrant, settings.task->spaces());
  });

  Hardware hardware(world, settings, console);
  settings.settle_on(hardware.machine(), world.rank());
  const LstmSpaces spaces = open_hardware(world, hardware, entrants, settings);
  // First, so that an environment that cannot be filmed is told of at once.
  world.together([&] {
    if (world.is_first() && !request.video.empty())
      film_episode(settings, entrants.front().model, entrants.front().description, request.video);
  });
  std::unique_ptr<RankMemory> memory;
  ThreadPool threads(std::min(hardware.threads(),
                              settings.eval_task->useful_threads(Evaluator::batch_slots(settings.eval, world.size()))));
  std::optional<Table> table;
  world.together([&] {
    memory = RankMemory::make(hardware.device(), [&](const Declarations& declarations) {
      table.emplace(declarations, entrants, settings, world.size(), spaces);
    });
  });
  if (PathChoice* choice = hardware.path_choice()) choice->choose_copies(table->files.staging());
  world.together([&] {
    table->files.read_model(entrants.front().model, state_of(memory->state(), false), hardware.device());
    table->policy.publish(hardware.device());
    if (table->partner) {
      table->files.read_model(entrants.back().model, state_of(memory->state(), true), hardware.device());
      table->partner->publish(hardware.device());
    }
    table->evaluator.environment().open(threads);
  });
  return {entrants.front().step,
          table->evaluator.run(hardware.device(), world, table->policy, settings.seed, [] { return false; }).value()};
}

}  // namespace lockstep
