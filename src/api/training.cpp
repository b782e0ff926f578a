#include <lockstep/training.hpp>

#include "api/as_failure.hpp"
#include "distributed/job.hpp"
#include "distributed/stop_signals.hpp"
#include "env/plugin/plugin.hpp"
#include "train/train.hpp"

namespace lockstep {
namespace {

// request_stop() takes no job, so it means whichever runs now or next.
StopToken requested_stop;

// A request to stop is for one job, however that ends.
struct JobScope {
  JobScope() { open_closed_standard_streams(); }
  ~JobScope() { requested_stop.reset(); }
  JobScope(const JobScope&) = delete;
  JobScope& operator=(const JobScope&) = delete;
};

TrainingOutcome train_on(const Group& world, const TrainingJob& job) {
  TrainRequest request{job.config, job.overrides, job.out, job.resume, job.environment};
  if (job.environment != nullptr)
    request.overrides.insert(request.overrides.begin(), fmt::format("env.id=plugin:{}", kCallersPlugin));
  const TrainResult result = train(world, request, requested_stop);
  return {result.code == ExitCode::kDone, result.checkpoint};
}

}  // namespace

TrainingOutcome run_training(const TrainingJob& job) {
  return throwing_failures([&] {
    const JobScope scope;
    return train_on(Group(), job);
  });
}

TrainingOutcome run_training(const TrainingJob& job, MPI_Comm communicator) {
  return throwing_failures([&] {
    const JobScope scope;
    TrainingOutcome outcome;
    run_in_callers_mpi(&communicator, [&](const Group& world) { outcome = train_on(world, job); });
    return outcome;
  });
}

void request_stop() { requested_stop.request_stop(); }

}  // namespace lockstep
