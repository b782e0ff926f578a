#pragma once

#include <optional>

#include "checkpoint/state_files.hpp"
#include "runtime/settings.hpp"

namespace lockstep {

struct ResumePoint {
  Path checkpoint;
  ModelHeader header;
  std::vector<Path> damaged;  // newer checkpoints that are to be set aside
  std::vector<std::string> warnings;
  std::vector<std::string> changes;  // of settings
  bool changes_scores = false;       // so that earlier evaluations cannot be compared with later ones
};

// The run's newest whole checkpoint, if it has any. Refuses changes of settings that the saved state cannot follow.
// It writes nothing.
std::optional<ResumePoint> find_resume_point(const Group& world, const Path& run, const Settings& settings);

// That checkpoint, if it has reached total_steps.
std::optional<ResumePoint> find_finished_point(const Group& world, const Path& run, const Settings& settings);

}  // namespace lockstep
