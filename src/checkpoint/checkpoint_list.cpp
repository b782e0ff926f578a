#include "checkpoint/checkpoint_list.hpp"

#include <algorithm>
#include <limits>
#include <set>

#include "checkpoint/state_files.hpp"
#include "config/document.hpp"
#include "core/file_errors.hpp"
#include "core/units.hpp"

namespace lockstep {
namespace {

namespace fs = std::filesystem;

std::optional<Index> step_in_name(const Path& folder) {
  const std::string name = folder.filename();
  const std::optional<Index> step = parse_integer(name);
  return step && std::to_string(*step) == name ? step : std::nullopt;
}

bool is_standard_name(const Path& folder) {
  return step_in_name(folder) || folder.filename() == kLatestLink || folder.filename() == kBestLink;
}

// Real folders first, so that a link does not stand in for one.
std::vector<Path> subfolders(const Path& folder) {
  std::vector<Path> found;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder)) {
    std::error_code broken_link;
    if (entry.is_directory(broken_link) && !entry.path().filename().string().starts_with(kPartialPrefix))
      found.push_back(entry.path());
  }
  std::ranges::sort(found);
  std::stable_partition(found.begin(), found.end(), [](const Path& path) { return !fs::is_symlink(path); });
  return found;
}

bool holds_checkpoint(const Path& folder, bool has_standard_name, bool is_in_checkpoints) {
  std::error_code failure;
  if (fs::exists(shard_path(folder, 0), failure)) return true;
  // A folder that cannot be searched may be the newest checkpoint, or may be lost+found.
  if (failure) return has_standard_name;
  // Other programs write files of this name too.
  return (is_in_checkpoints || is_standard_name(folder)) && fs::exists(folder / kModelFile, failure);
}

std::vector<CheckpointEntry> find_entries(const Path& run, const Path& init_from) {
  const Path checkpoints = run / kCheckpointsFolder;
  std::vector<Path> folders = fs::is_directory(checkpoints) ? subfolders(checkpoints) : std::vector<Path>();
  const std::size_t in_checkpoints = folders.size();
  std::ranges::copy(subfolders(run), std::back_inserter(folders));
  folders.push_back(run);

  std::error_code absent;
  const Path initial = fs::canonical(init_from, absent);
  std::set<Path> seen;
  std::vector<CheckpointEntry> entries;
  for (std::size_t i = 0; i < folders.size(); ++i) {
    const bool has_standard_name = i < in_checkpoints && is_standard_name(folders[i]);
    if (!holds_checkpoint(folders[i], has_standard_name, i < in_checkpoints)) continue;
    const Path real = fs::canonical(folders[i], absent);
    if (absent || !seen.insert(real).second) continue;
    if (!has_standard_name && (real == initial || real / kModelFile == initial)) continue;
    // Links move at the next save.
    entries.emplace_back(fs::is_symlink(folders[i]) ? real : folders[i]);
    entries.back().has_standard_name = has_standard_name;
  }
  return entries;
}

}  // namespace

CheckpointEntry::CheckpointEntry(Path folder) : path(std::move(folder)), step(step_in_name(path)) {
  try {
    const ModelHeader header = read_model_header(path / kModelFile);
    for (const Setting& setting : Document::parse(header.config, path.string()).settings) {
      if (setting.key == "network.init_from") init_from = setting.text;
      if (setting.key == "seed" || setting.key == "algorithm.name" || setting.key == "env.count")
        run_identity += setting.text + " ";
    }
    step = header.step;
    has_replay_files = fs::exists(replay_path(path, 0));
  } catch (const Error&) {
    run_identity.clear();  // whatever goes on to load it says why
  }
}

CheckpointList list_checkpoints(const Path& run, const Path& init_from) {
  CheckpointList list;
  std::vector<CheckpointEntry> entries;
  try {
    if (fs::is_directory(run)) entries = find_entries(run, init_from);
  } catch (const fs::filesystem_error& error) {
    bad_input("{}", describe_file_error("look for checkpoints", error));
  }
  std::ranges::stable_sort(entries, std::greater(), [](const CheckpointEntry& entry) {
    return std::tuple(entry.step.value_or(std::numeric_limits<Index>::max()), entry.has_replay_files,
                      entry.has_standard_name);
  });
  const auto own = std::ranges::find_if(
      entries, [](const CheckpointEntry& entry) { return entry.has_standard_name && entry.has_header(); });
  for (const CheckpointEntry& entry : entries) {
    const bool can_be_compared = own != entries.end() && entry.has_header() && !entry.has_standard_name;
    if (can_be_compared && (entry.run_identity != own->run_identity || entry.init_from != own->init_from)) {
      list.of_other_runs.push_back(entry.path);
    } else {
      list.newest_first.push_back(entry);
    }
  }
  return list;
}

Path find_model(const Path& checkpoint) {
  std::error_code failure;
  if (fs::is_regular_file(checkpoint, failure)) return fs::canonical(checkpoint);
  if (!fs::is_directory(checkpoint, failure)) {
    bad_input("{}: {}; give a run folder, a checkpoint folder or a {}", checkpoint.string(),
              failure ? failure.message() : "not a file or folder", kModelFile);
  }
  // Without links, which a live run may move between two ranks' reads.
  const Path folder = fs::canonical(checkpoint);
  const bool is_checkpoints = folder.filename() == kCheckpointsFolder && !fs::exists(folder / kCheckpointsFolder);
  const bool has_model = fs::is_regular_file(folder / kModelFile);
  if (has_model && !is_checkpoints && !fs::exists(folder / kCheckpointsFolder))
    return fs::canonical(folder / kModelFile);
  for (const CheckpointEntry& entry : list_checkpoints(is_checkpoints ? folder.parent_path() : folder).newest_first) {
    // A damaged newest one is to be reported, and not passed over for an older one.
    const bool is_newest = entry.has_header() || (entry.has_standard_name && entry.path.filename() != kBestLink);
    if (is_newest && !entry.is_set_aside()) return entry.path / kModelFile;
  }
  if (has_model) return fs::canonical(folder / kModelFile);
  bad_input("{} holds no checkpoint; give a run folder, a checkpoint folder or a {}", checkpoint.string(), kModelFile);
}

}  // namespace lockstep
