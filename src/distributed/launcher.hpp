#pragma once

#include <optional>
#include <string>
#include <vector>

#include "core/error.hpp"
#include "core/files.hpp"

namespace lockstep {

// LOCKSTEP_MPIRUN; or one beside this program; or that of the MPI it was built with; or the first on the PATH.
std::optional<Path> find_mpirun();

// Runs this program with `arguments` on `ranks` ranks, and waits. Ctrl-C asks them to save and stop.
ExitCode launch_ranks(Index ranks, const std::vector<std::string>& arguments);

// The program that started this rank, if it is mpirun itself: its process id.
std::optional<int> parent_mpirun();

}  // namespace lockstep
