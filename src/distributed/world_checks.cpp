#include "distributed/world_checks.hpp"

#include <algorithm>
#include <chrono>
#include <fstream>
#include <thread>

#include "core/files.hpp"
#include "core/text.hpp"
#include "core/units.hpp"
#include "core/version.hpp"
#include "distributed/job.hpp"

namespace lockstep {
namespace {

// What the launcher says that it has started.
struct StartedTasks {
  Index count = 1;
  Index own = 0;
};

StartedTasks tasks_from(const char* count, const char* own) {
  const auto number = [](const char* name) { return parse_integer(environment_variable(name).value_or("")); };
  return {number(count).value_or(1), number(own).value_or(0)};
}

// mpirun's ranks also have Slurm's variables, from its daemons.
bool started_by_srun() {
  return environment_variable("SLURM_STEP_ID") && !environment_variable("OMPI_COMM_WORLD_RANK");
}

StartedTasks started_tasks() {
  if (environment_variable("OMPI_COMM_WORLD_RANK")) return tasks_from("OMPI_COMM_WORLD_SIZE", "OMPI_COMM_WORLD_RANK");
  if (environment_variable("PMI_RANK")) return tasks_from("PMI_SIZE", "PMI_RANK");
  // The shell of srun --pty has the variables of all its tasks, but a command typed there runs once.
  if (!started_by_srun() || environment_variable("SLURM_PTY_PORT")) return {};
  return tasks_from("SLURM_STEP_NUM_TASKS", "SLURM_PROCID");
}

const char* how_to_join_tasks() {
  if (!started_by_srun()) return "Use the mpirun of the MPI that Lockstep was built with";
  if (!srun_lacks_pmix()) return "This MPI cannot use Slurm's PMIx, so start the ranks with mpirun";
  return "Give srun --mpi=pmix, or use mpirun if `srun --mpi=list` has no pmix. For separate runs on purpose, give "
         "--mpi=none and unset SLURM_STEP_NUM_TASKS in each task";
}

// Of the running program's bytes, even if its file has since been rebuilt. 0 if it may be run but not read.
std::size_t program_fingerprint() {
  std::ifstream program("/proc/self/exe", std::ios::binary);
  std::string block(64 * kKiB, '\0');
  std::size_t fingerprint = 0;
  while (program.read(block.data(), std::ssize(block)).gcount() > 0) {
    fingerprint =
        31 * fingerprint + std::hash<std::string_view>()({block.data(), static_cast<std::size_t>(program.gcount())});
  }
  return fingerprint;
}

}  // namespace

bool srun_lacks_pmix() { return started_by_srun() && !environment_variable("PMIX_RANK"); }

bool refuses_separate_worlds(const Group& world) {
  const StartedTasks tasks = started_tasks();
  if (world.size() > 1 || tasks.count <= 1) return false;
  if (tasks.own == 0) {
    print_error(
        fmt::format("the launcher started {} tasks that MPI has not joined, so each would run the whole job. {}",
                    tasks.count, how_to_join_tasks()));
  } else {
    std::this_thread::sleep_for(std::chrono::seconds(2));  // or the launcher may kill the first before it has printed
  }
  return true;
}

void check_same_build(const Group& world) {
  if (world.size() == 1) return;
  const std::vector<std::string> builds = world.gather(fmt::format("{} ({:016x})", kVersion, program_fingerprint()));
  const auto other = std::ranges::find_if(builds, [&](const std::string& build) { return build != builds.front(); });
  if (other == builds.end()) return;
  const auto rank = other - builds.begin();
  const auto places = world.gather(fmt::format("{} on {}", shell_word(own_executable().string()), host_name()));
  throw SharedError(
      ExitCode::kBadInput,
      fmt::format("the ranks run different builds: rank 0 has {} from {}, and rank {} has {} from {}. "
                  "Start all from one copy that every node sees, and do not rebuild it while a job starts",
                  builds.front(), places.front(), rank, *other, places[rank]));
}

}  // namespace lockstep
