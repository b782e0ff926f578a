#pragma once

#include <optional>
#include <string>
#include <vector>

#include "core/files.hpp"

namespace lockstep {

inline constexpr const char* kCheckpointsFolder = "checkpoints";
inline constexpr const char* kLatestLink = "latest";
inline constexpr const char* kBestLink = "best";
inline constexpr std::string_view kPartialPrefix = ".partial-";
inline constexpr std::string_view kDamagedPrefix = "damaged-";

// A folder with checkpoint files, as its model.h5 describes it.
struct CheckpointEntry {
  explicit CheckpointEntry(Path folder);

  bool has_header() const { return !run_identity.empty(); }
  bool is_set_aside() const { return path.filename().string().starts_with(kDamagedPrefix); }

  Path path;
  std::optional<Index> step;  // without a header, what the folder's name says
  std::string run_identity;   // settings that no resume can change
  std::string init_from;
  bool has_standard_name = false;  // it is RUN/checkpoints/ followed by a number, latest or best
  bool has_replay_files = false;
};

struct CheckpointList {
  std::vector<CheckpointEntry> newest_first;  // led by those whose step is not known
  std::vector<Path> of_other_runs;
};

// Looks in RUN/checkpoints and in RUN, and in the folders directly inside them, whatever those are called.
// `init_from` is the policy that the run starts from, which is not one of its checkpoints.
CheckpointList list_checkpoints(const Path& run, const Path& init_from = {});

// The model.h5 that a run folder (its newest), a checkpoint folder or a file stands for.
Path find_model(const Path& checkpoint);

}  // namespace lockstep
