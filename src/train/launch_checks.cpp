#include "train/launch_checks.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <chrono>
#include <random>
#include <thread>

#include "core/stopwatch.hpp"
#include "core/text.hpp"

namespace lockstep {
namespace {

std::string request_as_typed(const TrainRequest& request) {
  std::string text = shell_word(request.config.lexically_normal().string());
  for (const std::string& assignment : request.overrides) text += " " + shell_word(assignment);
  if (!request.out.empty()) text += " --out " + shell_word(request.out.lexically_normal().string());
  return request.resume ? text + " --resume" : text;
}

// An empty file with a new name, in a folder or else in the nearest one above it that exists.
class Marker {
 public:
  explicit Marker(Path folder) {
    std::error_code unreadable;
    while (folder.has_relative_path() && !std::filesystem::exists(folder, unreadable)) folder = folder.parent_path();
    const Path path = folder / fmt::format(".lockstep-{}-{:x}", getpid(), std::random_device()());
    try {
      const File file(path, O_WRONLY | O_CREAT | O_EXCL);
      path_ = path;
    } catch (const Error&) {
      path_.clear();  // making the run folder will fail too, and says why
    }
  }
  ~Marker() {
    std::error_code already_gone;
    std::filesystem::remove(path_, already_gone);
  }
  Marker(const Marker&) = delete;
  Marker& operator=(const Marker&) = delete;

  // Empty if it could not be made.
  const Path& path() const { return path_; }

 private:
  Path path_;
};

// A network file system may take a moment to show what another node has made.
bool appears_soon(const Path& path) {
  constexpr double kTimeoutSeconds = 3;
  for (const Stopwatch waiting; access(path.c_str(), F_OK) != 0;) {
    if (waiting.seconds() > kTimeoutSeconds) return false;
    std::this_thread::sleep_for(std::chrono::milliseconds(50));
    // Opening a folder makes NFS check what it remembers of it.
    Path folder = ".";
    for (const Path& name : path) {
      std::error_code not_there_yet;
      const std::filesystem::directory_iterator opened(folder, not_there_yet);
      folder /= name;
    }
  }
  return true;
}

}  // namespace

void check_same_request(const Group& world, const TrainRequest& request) {
  const std::string own = request_as_typed(request);
  const std::string first = world.broadcast(own);
  world.run_or_fail_all([&] {
    if (own == first) return;
    bad_input(
        "it was given `{}`, but rank 0 `{}`. A config is for the whole job, so give every rank the same arguments", own,
        first);
  });
}

void check_all_reach_folder(const Group& world, const Path& run) {
  if (world.size() == 1) return;
  std::optional<Marker> marker;
  if (world.is_first()) marker.emplace(run);
  const Path path = world.broadcast(marker ? marker->path().string() : "");
  const std::string first_host = world.broadcast(host_name());
  world.run_or_fail_all([&] {
    if (path.empty()) return;
    const char* advice = "Every rank saves its part of a checkpoint there, so give --out a folder that all nodes share";
    if (!appears_soon(path)) {
      bad_input("cannot see the run folder {} of rank 0 on {}. {}{}", shell_word(run.string()), first_host, advice,
                run.is_relative() ? ", by its full path" : "");
    }
    if (access(("." / path.parent_path()).c_str(), W_OK) != 0)
      bad_input("cannot write to the run folder {}: {}. {}", shell_word(run.string()), errno_text(), advice);
  });
}

}  // namespace lockstep
