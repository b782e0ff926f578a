#include "distributed/job.hpp"

#include <algorithm>
#include <cstdlib>

#include "core/text.hpp"
#include "distributed/first_failure.hpp"
#include "distributed/mpi_status.hpp"
#include "distributed/world_checks.hpp"

namespace lockstep {
namespace {

// A value already in the environment, from the user or the site, wins.
void prefer(const char* name, const char* value) { setenv(name, value, 0); }  // NOLINT(concurrency-mt-unsafe)

void tune_open_mpi() {
  // Open MPI yields only when it knows that ranks outnumber cores. In containers it often does not, and a spinning
  // allreduce then takes hundreds of times longer.
  prefer("OMPI_MCA_mpi_yield_when_idle", "1");
  const auto size = environment_variable("OMPI_COMM_WORLD_SIZE");
  if (!size || size != environment_variable("OMPI_COMM_WORLD_LOCAL_SIZE") || environment_variable("OMPI_MCA_pml"))
    return;
  // On one node, probing for networks only costs time and memory.
  prefer("OMPI_MCA_pml", "ob1");
  prefer("OMPI_MCA_osc", "^ucx");
#if defined(OMPI_MAJOR_VERSION) && OMPI_MAJOR_VERSION < 5
  prefer("OMPI_MCA_btl", "self,vader");
#else
  prefer("OMPI_MCA_btl", "self,sm");
#endif
}

class MpiRuntime {
 public:
  MpiRuntime() {
    tune_open_mpi();
    check_mpi(MPI_Init_thread(nullptr, nullptr, MPI_THREAD_FUNNELED, &granted_), "MPI_Init_thread");
  }
  ~MpiRuntime() { MPI_Finalize(); }
  MpiRuntime(const MpiRuntime&) = delete;
  MpiRuntime& operator=(const MpiRuntime&) = delete;

  // Empty if this MPI will do. A rank has several threads, of which only this one calls MPI.
  std::string thread_problem() const {
    if (granted_ >= MPI_THREAD_FUNNELED) return "";
    return fmt::format(
        "{} grants only MPI_THREAD_SINGLE, and a rank's threads need MPI_THREAD_FUNNELED. Use an MPI that was built "
        "with thread support, and unset any variable that lowers its level",
        mpi_version());
  }

 private:
  int granted_ = MPI_THREAD_SINGLE;
};

// Empty if the caller's MPI allows this thread to call it while others run.
std::string callers_thread_problem() {
  int granted = MPI_THREAD_SINGLE;
  int is_main = 0;
  check_mpi(MPI_Query_thread(&granted), "MPI_Query_thread");
  check_mpi(MPI_Is_thread_main(&is_main), "MPI_Is_thread_main");
  if (is_main == 0 && granted < MPI_THREAD_SERIALIZED) {
    return "run_training was called on a thread that did not start MPI, which MPI's thread level does not allow. Call "
           "it on the thread that did, or ask MPI_Init_thread for MPI_THREAD_SERIALIZED";
  }
  if (granted < MPI_THREAD_FUNNELED) {
    return "MPI's thread level is MPI_THREAD_SINGLE, and training starts threads, though they never call MPI. Start "
           "MPI with MPI_Init_thread and MPI_THREAD_FUNNELED";
  }
  return "";
}

// Not an error: plain MPI_Init gives the lowest level, and programs that call it do train with Open MPI.
void warn_of_callers_threads(const Group& world) {
  for (const std::string& problem : world.gather(callers_thread_problem())) {
    if (problem.empty()) continue;
    if (world.is_first()) fmt::print(stderr, "warning: {}\n", problem);
    return;
  }
}

ExitCode run_rank(const Group& world, const std::function<ExitCode(const Group&)>& body,
                  const std::string& usage_problem) {
  try {
    if (refuses_separate_worlds(world)) return ExitCode::kBadInput;
    check_same_build(world);
    world.run_or_fail_all([&] {
      if (!usage_problem.empty()) bad_input("{}", usage_problem);
    });
    return body(world);
  } catch (const SharedError& error) {
    if (world.is_first()) print_error(error.what());
    world.barrier();  // a launcher may kill the rest when one rank exits
    return error.code();
  } catch (const std::exception& exception) {
    const Error error = as_error(exception);
    if (world.size() == 1) {
      print_error(error.what());
    } else {
      wait_for_earlier_failure(world);
      print_error(fmt::format("rank {} on {}: {}", world.rank(), host_name(), error.what()));
      MPI_Abort(MPI_COMM_WORLD, static_cast<int>(error.code()));
    }
    return error.code();
  }
}

}  // namespace

bool has_launcher() {
  if (srun_lacks_pmix()) return false;
  return std::ranges::any_of(std::array{"OMPI_COMM_WORLD_RANK", "PMIX_RANK", "PMI_RANK"},
                             [](const char* name) { return environment_variable(name).has_value(); });
}

ExitCode run_job(const std::function<ExitCode(const Group& world)>& body, const std::string& usage_problem) {
  if (!has_launcher()) return run_rank(Group(), body, usage_problem);
  const MpiRuntime runtime;
  return run_rank(Group::everyone(), body, usage_problem.empty() ? runtime.thread_problem() : usage_problem);
}

void run_in_callers_mpi(const void* communicator, const std::function<void(const Group& world)>& body) {
  int running = 0;
  check_mpi(MPI_Initialized(&running), "MPI_Initialized");
  if (running == 0) bad_input("MPI is not running; call MPI_Init first, or train without a communicator");
  const Group world = Group::of(communicator);
  try {
    warn_of_callers_threads(world);
    body(world);
  } catch (const SharedError&) {
    throw;
  } catch (const std::exception& exception) {
    if (world.size() == 1) throw;
    const Error error = as_error(exception);
    print_error(fmt::format("rank {} on {}: {}", world.rank(), host_name(), error.what()));
    MPI_Abort(*static_cast<const MPI_Comm*>(communicator), static_cast<int>(error.code()));
  }
}

void print_result(const std::string& text) {
  fmt::print("{}", text);
  if (std::fflush(stdout) != 0) fail("cannot write to standard output: {}", errno_text());
}

void print_error(const std::string& message) {
  static_cast<void>(
      std::fputs(fmt::format("error: {}\n", message).c_str(), stderr));  // there is nowhere else to say it
}

std::string mpi_version() {
  std::array<char, MPI_MAX_LIBRARY_VERSION_STRING> text{};
  int length = 0;
  check_mpi(MPI_Get_library_version(text.data(), &length), "MPI_Get_library_version");
  const std::string_view whole = text.data();
  return std::string(whole.substr(0, whole.find_first_of(",\n")));
}

}  // namespace lockstep
