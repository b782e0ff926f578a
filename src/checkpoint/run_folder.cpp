#include "checkpoint/run_folder.hpp"

#include <fcntl.h>
#include <linux/magic.h>
#include <sys/file.h>
#include <sys/vfs.h>

#include <set>

#include "checkpoint/checkpoint_list.hpp"
#include "core/error.hpp"
#include "core/file_errors.hpp"
#include "core/text.hpp"
#include "core/units.hpp"

namespace lockstep {
namespace {

namespace fs = std::filesystem;

constexpr const char* kLockFile = ".lock";
constexpr const char* kNoCheckpointFile = ".no-checkpoint-yet";
constexpr const char* kMetricsFile = "metrics.jsonl";
constexpr const char* kConfigFile = "config.yaml";
constexpr const char* kDefaultParent = "runs";

Path default_folder(const Path& config, Index number) {
  return Path(kDefaultParent) / (config.stem().string() + (number > 1 ? fmt::format("-{}", number) : ""));
}

// Beside hopper.yaml there may be a hopper-2024.yaml, whose folder looks like one of the former's.
bool belongs_to_other_config(const Path& config, Index number) {
  return number > 1 &&
         fs::exists(config.parent_path() / (default_folder(config, number).filename() += config.extension()));
}

// Highest first.
std::set<Index, std::greater<>> default_numbers(const Path& config) {
  std::set<Index, std::greater<>> numbers;
  if (!fs::is_directory(kDefaultParent)) return numbers;
  for (const fs::directory_entry& entry : fs::directory_iterator(kDefaultParent)) {
    const std::string name = entry.path().filename();
    const Index suffix = parse_integer(name.substr(name.rfind('-') + 1)).value_or(1);
    for (const Index number : {Index{1}, suffix}) {
      if (entry.path() == default_folder(config, number) && !belongs_to_other_config(config, number))
        numbers.insert(number);
    }
  }
  return numbers;
}

Path next_default_folder(const Path& config) {
  const auto numbers = default_numbers(config);
  Index number = numbers.empty() ? 1 : *numbers.begin() + 1;
  while (belongs_to_other_config(config, number)) ++number;
  return default_folder(config, number);
}

bool has_run_files(const Path& folder) {
  return fs::exists(folder / kMetricsFile) || fs::exists(folder / kCheckpointsFolder);
}

bool holds_run(const Path& folder) { return has_run_files(folder) || !list_checkpoints(folder).newest_first.empty(); }

}  // namespace

Path RunFolder::newest_default(const Path& config) {
  // A run's own config.yaml means that run.
  Path beside = config.has_parent_path() ? config.parent_path() : ".";
  if (config.filename() == kConfigFile &&
      (fs::exists(beside / kMetricsFile) || !list_checkpoints(beside).newest_first.empty())) {
    return beside;
  }
  for (const Index number : default_numbers(config)) {
    if (holds_run(default_folder(config, number))) return default_folder(config, number);
  }
  return {};
}

std::optional<Bytes> RunFolder::bytes_in_memory(const Path& path) {
  struct statfs system {};
  Path nearest = fs::absolute(path.empty() ? kDefaultParent : path);
  while (statfs(nearest.c_str(), &system) != 0 && nearest.has_relative_path()) nearest = nearest.parent_path();
  if (system.f_type != TMPFS_MAGIC && system.f_type != RAMFS_MAGIC) return std::nullopt;
  Bytes bytes = 0;
  for (const CheckpointEntry& entry : list_checkpoints(path).newest_first) {
    std::error_code unreadable;  // whatever goes on to load it says why
    if (!entry.has_standard_name) continue;
    for (const fs::directory_entry& file : fs::directory_iterator(entry.path, unreadable)) {
      const std::uintmax_t size = file.file_size(unreadable);
      if (!unreadable) bytes += static_cast<Bytes>(size);
    }
  }
  return bytes;
}

void RunFolder::note_checkpoint(const Path& run) { fs::remove(run / kNoCheckpointFile); }

RunFolder::RunFolder(const Path& config, const Path& path, bool resume) : path_(path), resume_(resume) {
  if (path.empty()) {
    config_ = config;
    path_ = next_default_folder(config);
    return;
  }
  std::error_code failure;
  if (!fs::exists(path_, failure)) return;
  if (!fs::is_directory(path_)) bad_input("--out {} is a file; give a folder", path_.string());
  if (fs::exists(path_ / kLockFile)) lock();
  had_checkpoints_ = fs::exists(path_ / kCheckpointsFolder);
  check_contents();
}

Path RunFolder::metrics_path() const { return path_ / kMetricsFile; }

bool RunFolder::check_restart() const {
  std::vector<std::string> found;
  if (!config_.empty() || !fs::is_directory(path_)) return false;
  if (fs::exists(metrics_path()) && !fs::is_empty(metrics_path())) found.emplace_back(kMetricsFile);
  for (const fs::directory_entry& entry : fs::directory_iterator(path_)) {
    if (found.empty() && entry.path().filename().string().starts_with("events.out."))
      found.push_back(entry.path().filename());
  }
  if (fs::exists(path_ / kNoCheckpointFile)) return !found.empty();
  if (fs::is_directory(path_ / kCheckpointsFolder)) {
    for (const fs::directory_entry& entry : fs::directory_iterator(path_ / kCheckpointsFolder)) {
      if (!entry.path().filename().string().starts_with('.'))
        found.push_back(printable(entry.path().lexically_relative(path_).string()));
    }
  }
  if (found.empty()) return false;
  constexpr std::size_t kMaxShown = 8;
  found.resize(std::min(found.size(), kMaxShown));
  bad_input(
      "{} holds a run's history ({}) but no checkpoint, so it cannot be resumed. Copy a checkpoint folder with its "
      "model.h5 and shards into {}, or start another run with --out",
      path_.string(), fmt::join(found, ", "), (path_ / kCheckpointsFolder).string());
}

void RunFolder::make_folder() {
  std::error_code failure;
  fs::create_directories(config_.empty() ? path_ : path_.parent_path(), failure);
  // Of jobs that make one folder at once, only one succeeds.
  while (!config_.empty() && !failure && !fs::create_directory(path_, failure)) path_ = next_default_folder(config_);
  if (failure)
    bad_input("cannot create the run folder {}: {}; choose another with --out", path_.string(), failure.message());
}

void RunFolder::create(bool has_checkpoint) {
  make_folder();
  if (!lock_) {
    lock();
    // Another job may have come and gone since the first look, and this one has not read what it left.
    if (fs::exists(path_ / kCheckpointsFolder) && !had_checkpoints_)
      bad_input("another job has just written {}; start again", path_.string());
    check_contents();
  }
  if (has_checkpoint) {
    note_checkpoint(path_);
  } else {
    File(path_ / kNoCheckpointFile, O_WRONLY | O_CREAT).sync();
  }
  // Before the config, since it marks the folder as a run's.
  if (!fs::exists(metrics_path())) File(metrics_path(), O_WRONLY | O_CREAT).sync();
}

Path RunFolder::write_config(const std::string& config, const std::string& checkpoint_config) const {
  const Path path = path_ / kConfigFile;
  const std::optional<std::string> present = read_file(path);
  if (present == config) return {};
  Path kept = fs::exists(path) && present != checkpoint_config ? move_aside(path) : Path();
  replace_file(path, config);
  return kept;
}

void RunFolder::lock() {
  try {
    lock_ = std::make_unique<File>(path_ / kLockFile, O_RDWR | O_CREAT);
  } catch (const Error& error) {
    bad_input("{}; --out chooses the run folder", error.what());
  }
  locked_ = flock(lock_->descriptor(), LOCK_EX | LOCK_NB) == 0;
  if (!locked_ && errno == EWOULDBLOCK) {
    bad_input("another job is running in {}; wait for it, or choose another folder with --out", path_.string());
  }
}

void RunFolder::check_contents() const {
  if (has_run_files(path_) && !resume_) {
    bad_input("{} already holds a run; continue it with --resume, or choose another folder with --out", path_.string());
  }
  if (fs::exists(metrics_path()) && access(metrics_path().c_str(), R_OK | W_OK) != 0)
    bad_input("cannot add to {}: {}", metrics_path().string(), explain_file_error(errno));
  for (const char* name : {kConfigFile, "plan.json"}) {
    if (fs::exists(path_ / name) && !(resume_ && holds_run(path_))) {
      bad_input("{} is not a run folder, and its {} would be overwritten; choose another with --out", path_.string(),
                name);
    }
  }
}

}  // namespace lockstep
