#pragma once

namespace lockstep {

// Returns the exit status.
int run_command_line(int argc, char** argv);

}  // namespace lockstep
