#include "commands.hpp"
#include "ranks/job.hpp"
#include "train/planner.hpp"
#include "train/remedies.hpp"

namespace lockstep {

ExitCode plan_command(const TrainRequest& request, const MachineDescription& machine, bool json) {
  Settings settings = read_settings(request);
  if (request.out.empty() && (machine.nodes || machine.gpus)) settings.memory.run_folder_in_memory.reset();
  const Machine described = describe_machine(machine, settings);
  settings.settle_on(described, 0);
  const Plan plan = plan_training(settings, described);
  const Remedies remedies = plan.fits() ? Remedies{} : find_remedies(settings, plan);
  print_result(json ? plan_json(plan, remedies) : format_plan(plan) + (plan.fits() ? "It fits.\n" : ""));
  if (!plan.fits()) does_not_fit("{}", format_refusal(plan, remedies));
  return ExitCode::kDone;
}

}  // namespace lockstep
