#include "commands.hpp"
#include "distributed/job.hpp"
#include "plan/fit_suggestions.hpp"
#include "train/components.hpp"

namespace lockstep {

ExitCode plan_command(const TrainRequest& request, const MachineDescription& machine, bool json) {
  Settings settings = read_settings(request);
  if (request.out.empty() && (machine.nodes || machine.gpus)) settings.memory.run_folder_in_memory.reset();
  const Machine described = describe_machine(machine, settings);
  settings.apply_placement(described, 0);
  const Plan plan = kTrainingPlanner.fit(settings, described);
  const FitSuggestions suggestions =
      plan.fits() ? FitSuggestions{} : find_fit_suggestions(kTrainingPlanner, settings, plan);
  print_result(json ? plan_json(plan, suggestions) : format_plan(plan) + (plan.fits() ? "It fits.\n" : ""));
  if (!plan.fits()) does_not_fit("{}", format_refusal(plan, suggestions));
  return ExitCode::kDone;
}

}  // namespace lockstep
