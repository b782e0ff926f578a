#include "train/start_up.hpp"

#include "core/units.hpp"
#include "plan/fit_suggestions.hpp"
#include "plan/planner.hpp"
#include "replay/device_replay_check.hpp"
#include "train/components.hpp"
#include "train/job_trials.hpp"

namespace lockstep {
namespace {

void require_fit(const Group& world, const Settings& settings, const Plan& plan) {
  if (plan.fits()) return;
  throw SharedError(
      ExitCode::kDoesNotFit,
      world.is_first() ? format_refusal(plan, find_fit_suggestions(kTrainingPlanner, settings, plan)) : "");
}

// Every rank makes the same plan, from the same description of the whole machine.
Plan require_plan(const Group& world, const Settings& settings, const Machine& machine, WorkspaceLimits earlier) {
  Plan plan;
  world.run_or_fail_all([&] { plan = kTrainingPlanner.fit(settings, machine, earlier); });
  require_fit(world, settings, plan);
  return plan;
}

Plan plan_with_lstm_spaces(const Settings& settings, const Plan& plan, LstmSpaces spaces) {
  WorkspaceLimits limits = limits_of(plan);
  limits.lstm = spaces;
  Plan larger = kTrainingPlanner.with_limits(settings, plan.machine, limits);
  larger.has_usual_rows = plan.has_usual_rows;
  return larger;
}

// cuDNN's spaces may follow the longest sequence times their number, which short episodes make far more than the rows.
std::string refuse_lstm_spaces(const Settings& settings, const Plan& plan, LstmSpaces spaces) {
  const Plan larger = plan_with_lstm_spaces(settings, plan, spaces);
  const Bytes extra = larger.ranks.front().device_bytes - plan.ranks.front().device_bytes;
  if (larger.fits()) return "";
  return fmt::format(
      "cuDNN's LSTMs need a workspace of {} and a reserve space of {} for the largest batch, {} more than planned, and "
      "that does not fit in the budget",
      format_bytes(spaces.workspace), format_bytes(spaces.reserve), format_bytes(extra));
}

}  // namespace

Plan start_hardware(const Group& world, const Settings& settings, Hardware& hardware, WorkspaceLimits earlier) {
  bool uses_onednn = false;
  world.run_or_fail_all([&] { uses_onednn = kTrainingPlanner.may_use_onednn(settings, hardware.machine()); });
  if (uses_onednn) hardware.measure_onednn();

  Plan plan;
  const auto replan = [&] { plan = require_plan(world, settings, hardware.machine(), earlier); };
  // Until the libraries have been measured, a job is refused only if it would not fit even without them.
  world.run_or_fail_all(
      [&] { plan = kTrainingPlanner.fit(settings, hardware.machine().without_gpu_libraries(), earlier); });
  if (!plan.fits()) replan();

  MemoryLayout declared;
  const Components parts(MemoryScope(declared), settings,
                         {world.rank(), world.size(), limits_of(plan), plan.machine.uses_gpus()});
  hardware.open(parts.graphs(), plan.gpu_paths.value_or(GpuPaths{}), replan);
  hardware.connect(parts.all_reduce_lengths());
  replan();
  PathChoice* choice = hardware.path_choice();
  if (choice == nullptr) return plan;
  choice->confirm(kReplayPath, "the replay stays on the host", [&]() -> std::string {
    if (limits_of(plan).paths.device_replay != true)
      return "beside what CUDA's libraries have taken, the replay does not fit in the GPU's budget";
    // R2D2 has no trajectory, and checks its own kernels.
    return parts.collector.value().trajectory().observations.empty() ? "" : try_device_replay(choice->gpu());
  });

  const AlgorithmConfig& algorithm = *settings.algorithm;
  const Index slots = parts.envs.slots().count;
  WorkspaceLimits limits = limits_of(plan);
  limits.rows = std::min(limits.rows, algorithm.minibatch_rows(slots));
  const NetworkShapes shapes{
      .graphs = parts.graphs(),
      .limits = limits,
      .acting_rows = std::min(parts.envs.group(0).count * settings.agents.largest_group(), limits.rows),
      .max_sequence_length = algorithm.max_sequence_length(),
      .max_sequences = std::min(algorithm.max_sequences(slots), limits.rows),
      .ragged = algorithm.has_ragged_batches()};
  const LstmSpaces spaces =
      choice->choose_methods(shapes, [&](LstmSpaces needed) { return refuse_lstm_spaces(settings, plan, needed); });
  choice->confirm(kEnvPath, "environments step on the host", [&]() -> std::string {
    if (choice->paths().device_replay == false) return "the replay is on the host";
    return try_device_environment(choice->gpu(), *settings.env_spec, settings.resources);
  });
  plan.gpu_paths = choice->paths();
  plan = plan_with_lstm_spaces(settings, plan, spaces);
  require_fit(world, settings, plan);  // a plain path may take more than the fast one
  return plan;
}

}  // namespace lockstep
