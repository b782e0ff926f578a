#include "doctor/doctor.hpp"

#include "commands.hpp"
#include "distributed/job.hpp"

namespace lockstep {

ExitCode doctor_command() {
  return run_job([](const Group& world) {
    const Diagnosis diagnosis = diagnose(world);
    if (world.is_first()) print_result(diagnosis.report);
    return diagnosis.healthy ? ExitCode::kDone : ExitCode::kFailed;
  });
}

}  // namespace lockstep
