#include "train/resume.hpp"

#include <fmt/ranges.h>

#include <algorithm>

#include "checkpoint/checkpoint_list.hpp"
#include "core/units.hpp"
#include "runtime/stored_settings.hpp"
#include "train/components.hpp"

namespace lockstep {
namespace {

// A GPU path that is left to `auto` stays as the checkpoint has it.
bool keeps_gpu_path(const std::string& key, const std::string& value) {
  return value == "auto" &&
         std::ranges::any_of(kGpuPaths, [&](const GpuPath& path) { return key == path.config_key(); });
}

bool moves_environment(const std::string& key, const std::string& before, const std::string& value) {
  return key == "env.id" && may_name_same_code(before, value);
}

bool changes_scores(const std::string& key) {
  return is_in_any(key, {"env", "eval"}) &&
         !is_in_any(key, {"env.id", "env.gpu", "env.gpu_memory", "env.device", "env.check_integers", "env.metrics",
                          "env.resume_steps", "env.state_bytes", "eval.every_steps"});
}

[[noreturn]] void refuse_changes(const Path& run, const std::vector<std::string>& refused) {
  bad_input("{} cannot be resumed with a change of {}; set it back, or start another run with --out", run.string(),
            fmt::join(refused, ", and of "));
}

// Throws for those that the saved state cannot follow.
void note_changes(const Path& run, const ResolvedConfig& earlier, const Settings& settings, ResumePoint& point) {
  point.changes.clear();
  point.changes_scores = false;
  std::vector<std::string> refused;
  for (const auto& [key, value] : settings.resolved.entries()) {
    const std::string before = earlier.find(key).value_or(value);
    if (before == value || keeps_gpu_path(key, value) || key == "network.inputs") continue;
    const bool is_refused = settings.is_fixed_on_resume(key) && !moves_environment(key, before, value);
    const std::string change = fmt::format("{} from {} to {}", key, before, value);
    if (is_refused) {
      refused.push_back(change);
    } else {
      point.changes.push_back(change);
    }
    point.changes_scores |= changes_scores(key);
  }
  const PolicyDescription stored = PolicyDescription::from_json(point.header.policy);
  const Spaces& spaces = stored.spaces;
  const PolicyDescription wanted = settings.describe_policies().front();
  const Spaces& present = settings.agents.trains_groups() ? wanted.spaces : settings.env_spec->spaces();
  if (refused.empty() && spaces != present) {
    refused.push_back(fmt::format("the environment's spaces or bounds (the policy {}, and it {})", spaces.describe(),
                                  present.describe()));
  }
  // Compared as choices, since the key may leave them to the environment's bounds.
  const std::string inputs = inputs_yaml(wanted);
  if (spaces == present && inputs != inputs_yaml(stored))
    refused.push_back(fmt::format("network.inputs from {} to {}", inputs_yaml(stored), inputs));
  if (!refused.empty()) refuse_changes(run, refused);
}

// Why `read` failed on the first rank where it did; empty if it did not.
std::string damage_found_by(const Group& world, const std::function<void()>& read) {
  std::string damage;
  world.run_or_fail_all([&] {
    try {
      read();
    } catch (const UnreadableFile&) {
      throw;
    } catch (const MismatchedArray& error) {
      bad_input(
          "{}. The saved state does not fit this environment and these settings; set back what has changed, or "
          "start another run with --out",
          error.what());
    } catch (const Error& error) {
      if (error.code() != ExitCode::kBadInput) throw;
      damage = error.what();
    }
  });
  const std::vector<std::string> all = world.gather(damage);
  const auto first = std::ranges::find_if_not(all, &std::string::empty);
  return first == all.end() ? "" : *first;
}

// Fills in `point` from its checkpoint. Returns the damage, if there is any.
std::string examine(const Group& world, const Path& run, const Settings& settings, ResumePoint& point) {
  std::string damage = damage_found_by(world, [&] { point.header = read_model_header(point.checkpoint / kModelFile); });
  if (!damage.empty()) return damage;
  world.run_or_fail_all([&] {
    const Settings earlier = Settings::resolve(stored_config(
        point.header.config, PolicyDescription::from_json(point.header.policy), point.checkpoint / kModelFile));
    note_changes(run, earlier.resolved, settings, point);
    // The first release kept its choices only in the config.
    point.header.gpu_paths = complete(point.header.gpu_paths, earlier.device.gpu_paths);
  });
  return damage_found_by(world, [&] {
    MemoryLayout layout;
    const Components parts(MemoryScope(layout), settings, {world.rank(), world.size(), {1}});
    verify_state_files(point.checkpoint, point.header, parts.envs.slots(), layout.state());
  });
}

// Empty but on the first rank.
CheckpointList list_on_first_rank(const Group& world, const Path& run, const Settings& settings) {
  CheckpointList list;
  world.run_or_fail_all([&] {
    if (world.is_first()) list = list_checkpoints(run, settings.algorithm->network().init_from);
  });
  return list;
}

}  // namespace

std::optional<ResumePoint> find_resume_point(const Group& world, const Path& run, const Settings& settings) {
  const CheckpointList list = list_on_first_rank(world, run, settings);
  ResumePoint point;
  for (const Path& other : list.of_other_runs)
    point.warnings.push_back(fmt::format("{} is from another run, and is left alone", other.string()));
  std::vector<std::string> all_damage;
  std::vector<std::string> new_damage;
  Index count = std::ssize(list.newest_first);
  world.broadcast(std::span(&count, 1));
  for (Index next = 0; next < count; ++next) {
    const CheckpointEntry* entry = world.is_first() ? &list.newest_first[next] : nullptr;
    point.checkpoint = world.broadcast(entry != nullptr ? entry->path.string() : "");
    const std::string damage = examine(world, run, settings, point);
    if (damage.empty()) {
      for (const std::string& text : new_damage)
        point.warnings.push_back(fmt::format("{}. Falling back to step {}", text, format_count(point.header.step)));
      return point;
    }
    all_damage.push_back(damage);
    if (entry != nullptr && !entry->is_set_aside()) new_damage.push_back(damage);
    if (entry != nullptr && entry->has_standard_name) point.damaged.push_back(entry->path);
  }
  if (all_damage.empty()) return std::nullopt;
  throw SharedError(ExitCode::kBadInput, fmt::format("{}. The run has no older checkpoint; start another with --out",
                                                     fmt::join(all_damage, ".\n")));
}

std::optional<ResumePoint> find_finished_point(const Group& world, const Path& run, const Settings& settings) {
  const CheckpointList list = list_on_first_rank(world, run, settings);
  Index newest = 0;
  for (const CheckpointEntry& entry : list.newest_first) newest = std::max(newest, entry.step.value_or(0));
  world.broadcast(std::span(&newest, 1));
  if (newest < settings.total_steps) return std::nullopt;
  std::optional<ResumePoint> point = find_resume_point(world, run, settings);
  return point && point->header.step >= settings.total_steps ? point : std::nullopt;
}

}  // namespace lockstep
