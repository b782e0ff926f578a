#pragma once

#include <memory>
#include <string>

#include "core/files.hpp"

namespace lockstep {

// The right to write a run folder, held by one job at a time. The kernel lets go of it however the job ends.
class RunFolder {
 public:
  // The folder that --resume continues without --out: the highest numbered of runs/<name of the config>. Empty if
  // there is none.
  static Path newest_default(const Path& config);
  // The size of its checkpoints, if the folder is, or would be made, on a file system in memory. `path` may be empty.
  static std::optional<Bytes> bytes_in_memory(const Path& path);
  // Called after each save, so that a run whose checkpoints have gone is not taken for one that never had any.
  static void note_checkpoint(const Path& run);

  // Checks the folder, and locks it if it exists. It makes nothing, so a job that is refused leaves no trace. With an
  // empty `path` it is a new default folder, whose number may still rise until create().
  RunFolder(const Path& config, const Path& path, bool resume);

  // For a resume that has found no checkpoint. Throws if the run has had one; otherwise says whether it had begun.
  bool check_restart() const;
  void create(bool has_checkpoint);
  // Returns the new name of the config.yaml that was there, if it is neither of these two and so has been edited.
  Path write_config(const std::string& config, const std::string& checkpoint_config) const;

  const Path& path() const { return path_; }
  Path metrics_path() const;
  // False on file systems without locks.
  bool is_locked() const { return locked_; }

 private:
  void make_folder();
  void lock();
  void check_contents() const;

  Path config_;  // empty unless this is a new default folder
  Path path_;
  bool resume_;
  std::unique_ptr<File> lock_;
  bool locked_ = false;
  bool had_checkpoints_ = false;
};

}  // namespace lockstep
