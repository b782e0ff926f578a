#pragma once

#include <functional>
#include <string>

#include "distributed/group.hpp"

namespace lockstep {

// Whether mpirun, srun or the like started this process. Without one, MPI is not started at all.
bool has_launcher();

// Runs `body` as one rank of the job and returns its exit status. An error is printed once: by the first rank if it
// is shared, and otherwise by the rank that met it, which then ends the job.
// If any rank has a `usage_problem`, that is the error, and no rank runs its body.
ExitCode run_job(const std::function<ExitCode(const Group& world)>& body, const std::string& usage_problem = "");

// The same within another program's MPI, on the MPI_Comm that `communicator` points to. A shared error is thrown.
void run_in_callers_mpi(const void* communicator, const std::function<void(const Group& world)>& body);

// To standard output, at once: a launcher may end the rank as soon as another exits.
void print_result(const std::string& text);
void print_error(const std::string& message);

// Needs no running MPI.
std::string mpi_version();

}  // namespace lockstep
