#pragma once

#include "runtime/hardware.hpp"
#include "train/components.hpp"

namespace lockstep {

struct TrainResult {
  ExitCode code = ExitCode::kDone;
  std::string summary;
  Path checkpoint;
};

// A rank that is ready to train.
struct ReadyRank {
  const Group& world;
  const Settings& settings;
  const Plan& plan;
  Hardware& hardware;
  Components& parts;
  const StateList& state;
  Console& console;
  const Stopwatch& since_start;
  Path run;
  Path metrics;
  bool evaluation_is_due = false;  // the job before was stopped during it
};

// Collect, learn, agree; then evaluate, report or save. Every decision rests on counters or on allreduced values, so
// all ranks take the same path.
TrainResult run_loop(const ReadyRank& rank);

}  // namespace lockstep
