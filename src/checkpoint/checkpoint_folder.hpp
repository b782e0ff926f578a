#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "checkpoint/checkpoint_list.hpp"
#include "distributed/group.hpp"

namespace lockstep {

// Writes RUN/checkpoints. A checkpoint gets its step as its name only once all its files are on the disk.
class CheckpointFolder {
 public:
  explicit CheckpointFolder(const Path& run) : run_(run), path_(run / kCheckpointsFolder) {}

  Path path_of(Index step) const { return path_ / std::to_string(step); }

  // Every rank writes its files into the folder it is given. Then the links move, and older checkpoints are removed
  // but for the `keep` newest, the best and those that a link points to. Returns false, on the first rank, if the file
  // system has no links.
  bool save(const Group& world, Index step, std::optional<Index> best_step, Index keep,
            const std::function<void(const Path& folder)>& write) const;

  // Puts in order what a copy or a kill has left, once a resume has loaded the checkpoint of `step`.
  void repair(Index step, std::optional<Index> best_step, const std::vector<Path>& damaged) const;
  // Links best-<step> to a checkpoint that is no longer the best by the run's measure, so that it stays.
  void keep_former_best(Index step) const;
  // A checkpoint of this step, under any name.
  std::optional<Path> find(Index step) const;

 private:
  Path partial_path(Index step) const { return path_ / (std::string(kPartialPrefix) + std::to_string(step)); }
  void free_link_name(const char* name, const std::string& run_identity) const;
  bool link(const std::string& name, Index step) const;
  bool point_links(Index step, std::optional<Index> best_step) const;
  void remove_superseded(Index step, std::optional<Index> best_step, Index keep) const;
  void remove_checkpoint(const Path& folder, Index step) const;
  void remove_leftovers() const;

  Path run_;
  Path path_;
};

}  // namespace lockstep
