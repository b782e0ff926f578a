#include "checkpoint/checkpoint_folder.hpp"

#include <algorithm>
#include <fstream>
#include <set>

#include "checkpoint/state_files.hpp"
#include "core/file_errors.hpp"
#include "core/progress.hpp"
#include "core/units.hpp"

namespace lockstep {
namespace {

namespace fs = std::filesystem;

std::vector<Path> entries_of(const Path& folder) { return {fs::directory_iterator(folder), fs::directory_iterator()}; }

bool is_real_folder(const Path& path) { return fs::is_directory(fs::symlink_status(path)); }

bool have_same_bytes(const Path& left, const Path& right) {
  constexpr std::streamsize kBlock = 64 * kKiB;
  std::ifstream left_stream(left, std::ios::binary);
  std::ifstream right_stream(right, std::ios::binary);
  std::string left_block(kBlock, '\0');
  std::string right_block(kBlock, '\0');
  while (left_stream && right_stream) {
    left_stream.read(left_block.data(), kBlock);
    right_stream.read(right_block.data(), kBlock);
    if (left_stream.gcount() != right_stream.gcount() || left_block != right_block) return false;
    progress().step();
  }
  return left_stream.eof() && right_stream.eof();
}

bool is_copy_of(const Path& copy, const Path& original) {
  return is_real_folder(original) && std::ranges::all_of(entries_of(copy), [&](const Path& file) {
           const Path twin = original / file.filename();
           return is_checkpoint_file(file) && !fs::is_symlink(twin) && have_same_bytes(file, twin);
         });
}

}  // namespace

void CheckpointFolder::remove_leftovers() const {
  for (const Path& entry : entries_of(path_)) {
    std::error_code still_in_use;  // NFS keeps what a reader has open; the next save tries again
    if (entry.filename().string().starts_with(kPartialPrefix)) fs::remove_all(entry, still_in_use);
  }
}

void CheckpointFolder::remove_checkpoint(const Path& folder, Index step) const {
  const std::vector<Path> files = entries_of(folder);
  if (std::ranges::all_of(files, is_checkpoint_file)) {
    // Renamed first, so that a kill cannot leave half a checkpoint under a step's name.
    fs::rename(folder, unused_path(partial_path(step)));
    return;
  }
  for (const Path& file : files) {
    if (is_checkpoint_file(file)) fs::remove(file);
  }
}

// scp, zip and `cp -L` turn a link into a folder, which may now be the only copy of its checkpoint.
void CheckpointFolder::free_link_name(const char* name, const std::string& run_identity) const {
  const Path path = path_ / name;
  if (fs::is_symlink(path) || !fs::exists(path)) return;
  const CheckpointEntry entry(path);
  const Index step = entry.run_identity == run_identity ? entry.step.value_or(-1) : -1;
  if (fs::is_directory(path) && fs::is_empty(path)) {
    fs::remove(path);
  } else if (step >= 0 && !fs::exists(fs::symlink_status(path_of(step)))) {
    fs::rename(path, path_of(step));
  } else if (step >= 0 && is_copy_of(path, path_of(step))) {
    remove_checkpoint(path, step);
  } else {
    move_aside(path);
  }
}

std::optional<Path> CheckpointFolder::find(Index step) const {
  if (const CheckpointEntry entry(path_of(step)); entry.has_header() && entry.step == step) return entry.path;
  for (const CheckpointEntry& entry : list_checkpoints(run_).newest_first) {
    if (entry.has_header() && entry.step == step && !entry.is_set_aside()) return entry.path;
  }
  return std::nullopt;
}

bool CheckpointFolder::link(const std::string& name, Index step) const {
  const std::optional<Path> target = find(step);
  return !target || replace_link(path_ / name, fs::relative(*target, path_));
}

bool CheckpointFolder::point_links(Index step, std::optional<Index> best_step) const {
  const std::string run_identity = CheckpointEntry(find(step).value_or(path_of(step))).run_identity;
  for (const char* name : {kLatestLink, kBestLink}) free_link_name(name, run_identity);
  const bool has_links = link(kLatestLink, step) && (!best_step || link(kBestLink, *best_step));
  if (!fs::exists(path_ / kBestLink)) fs::remove(path_ / kBestLink);  // a link to what has gone
  sync_to_disk(path_);
  return has_links;
}

void CheckpointFolder::keep_former_best(Index step) const {
  const std::string name = fmt::format("{}-{}", kBestLink, step);
  if (!fs::exists(fs::symlink_status(path_ / name))) link(name, step);
}

void CheckpointFolder::repair(Index step, std::optional<Index> best_step, const std::vector<Path>& damaged) const {
  fs::create_directory(path_);
  for (const Path& folder : damaged) {
    if (folder != path_ / folder.filename()) continue;  // a link led elsewhere
    fs::rename(folder, unused_path(path_ / (std::string(kDamagedPrefix) + folder.filename().string())));
  }
  point_links(step, best_step);
  remove_leftovers();
}

void CheckpointFolder::remove_superseded(Index step, std::optional<Index> best_step, Index keep) const {
  std::set<Index, std::greater<>> older;
  std::set<Path> linked;
  for (const Path& entry : entries_of(path_)) {
    std::error_code broken_link;
    if (fs::is_symlink(entry)) linked.insert(fs::canonical(entry, broken_link));
    const Index number = parse_integer(entry.filename().string()).value_or(step);
    if (number < step && entry == path_of(number) && is_real_folder(entry)) older.insert(number);
  }
  const CheckpointEntry newest(path_of(step));
  Index kept = 1;
  for (const Index number : older) {
    const Path folder = path_of(number);
    std::error_code unreadable;
    if (!fs::exists(folder / kModelFile, unreadable)) continue;
    const bool stays = ++kept <= keep || number == best_step || linked.contains(fs::canonical(folder));
    const bool loses_replay = newest.has_replay_files && fs::exists(replay_path(folder, 0));
    if (stays && !loses_replay) continue;
    const CheckpointEntry entry(folder);
    if (entry.step != number || entry.run_identity != newest.run_identity) continue;
    if (!stays) {
      remove_checkpoint(folder, number);
      continue;
    }
    // The first goes last, since it is the sign that there are any.
    for (Index shard = read_model_header(folder / kModelFile).shards - 1; shard >= 0; --shard)
      fs::remove(replay_path(folder, shard));
  }
  remove_leftovers();
}

bool CheckpointFolder::save(const Group& world, Index step, std::optional<Index> best_step, Index keep,
                            const std::function<void(const Path&)>& write) const {
  const auto on_first_rank = [&](const std::function<void()>& work) {
    world.run_or_fail_all([&] {
      if (world.is_first()) with_file_errors(fmt::format("save the checkpoint of step {}", format_count(step)), work);
    });
  };
  on_first_rank([&] {
    if (fs::create_directory(path_)) sync_to_disk(run_);
    remove_leftovers();
    fs::create_directory(partial_path(step));
  });
  try {
    world.run_or_fail_all([&] { write(partial_path(step)); });
  } catch (const SharedError&) {
    std::error_code left_for_next_save;
    if (world.is_first()) fs::remove_all(partial_path(step), left_for_next_save);
    throw;
  }
  bool has_links = true;
  on_first_rank([&] {
    sync_to_disk(partial_path(step));
    if (fs::exists(fs::symlink_status(path_of(step)))) move_aside(path_of(step));
    fs::rename(partial_path(step), path_of(step));
    has_links = point_links(step, best_step);
    remove_superseded(step, best_step, keep);
  });
  return has_links;
}

}  // namespace lockstep
