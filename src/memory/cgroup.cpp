#include "memory/cgroup.hpp"

#include <algorithm>
#include <sstream>

#include "core/text.hpp"
#include "core/units.hpp"

namespace lockstep {
namespace {

constexpr Bytes kUnlimited = Bytes{1} << 60;  // v1 writes "no limit" as nearly 2^63

std::vector<std::string> lines_of(const Path& file) { return split(read_file(file).value_or(""), '\n'); }

bool lists(const std::string& names, const std::string& name) {
  return std::ranges::count(split(names, ','), name) > 0;
}

// This process's group in the v2 hierarchy (for an empty controller) or in a v1 one.
std::optional<Path> own_group(const Path& root, const std::string& controller) {
  for (const std::string& line : lines_of(root / "proc/self/cgroup")) {
    const std::vector<std::string> fields = split(line, ':');
    if (fields.size() >= 3 && lists(fields[1], controller)) return line.substr(fields[0].size() + fields[1].size() + 2);
  }
  return std::nullopt;
}

// The folders of the group and of its ancestors, as far up as they are mounted.
std::vector<Path> group_folders(const Path& root, const std::string& controller) {
  std::vector<Path> folders;
  for (const std::string& line : lines_of(root / "proc/self/mountinfo")) {
    // id parent device root mount-point options ... - type source super-options
    const std::vector<std::string> fields = split(line, ' ');
    const auto dash = std::ranges::find(fields, "-");
    if (dash - fields.begin() < 6 || fields.end() - dash < 4) continue;
    const bool is_v2 = dash[1] == "cgroup2";
    if (!is_v2 && !(dash[1] == "cgroup" && lists(dash[3], controller))) continue;
    const auto group = own_group(root, is_v2 ? "" : controller);
    if (!group) continue;
    // A container's mount starts at its own group, not at the top.
    const Path below = group->lexically_relative(fields[3]);
    if (below.empty() || *below.begin() == "..") continue;
    folders.push_back(root / Path(fields[4]).relative_path());
    for (const Path& name : below) {
      if (name != ".") folders.push_back(folders.back() / name);
    }
  }
  return folders;
}

std::optional<Index> read_number(const Path& file) { return parse_integer(read_file(file).value_or("")); }

}  // namespace

std::optional<Index> read_statistic(const Path& file, std::string_view name) {
  for (const std::string& line : lines_of(file)) {
    std::istringstream words(line);
    std::string word;
    Index value = 0;
    if (words >> word >> value && word == name) return value;
  }
  return std::nullopt;
}

std::vector<CgroupMemory> cgroup_memory_limits(const Path& root) {
  std::vector<CgroupMemory> limits;
  for (const Path& folder : group_folders(root, "memory")) {
    const auto statistic = [&](const char* name) { return read_statistic(folder / "memory.stat", name); };
    // Past memory.high a job is not killed, but throttled until it is of no use. The hierarchical limit of v1 also
    // covers ancestors that a container cannot see.
    const Bytes limit = std::min({read_number(folder / "memory.max").value_or(kUnlimited),
                                  read_number(folder / "memory.high").value_or(kUnlimited),
                                  read_number(folder / "memory.limit_in_bytes").value_or(kUnlimited),
                                  statistic("hierarchical_memory_limit").value_or(kUnlimited)});
    if (limit == kUnlimited) continue;
    const auto v2_anonymous = statistic("anon");
    const Bytes used = v2_anonymous ? *v2_anonymous + statistic("shmem").value_or(0)
                                    : statistic("total_rss").value_or(0) + statistic("total_shmem").value_or(0);
    limits.push_back({folder, limit, used});
  }
  return limits;
}

std::optional<double> cgroup_cpu_quota(const Path& root) {
  std::optional<double> minimum;
  for (const Path& folder : group_folders(root, "cpu")) {
    const std::vector<std::string> v2 = split(read_file(folder / "cpu.max").value_or(""), ' ');
    const auto quota = v2.size() == 2 ? parse_integer(v2[0]) : read_number(folder / "cpu.cfs_quota_us");
    const auto period = v2.size() == 2 ? parse_integer(v2[1]) : read_number(folder / "cpu.cfs_period_us");
    if (quota.value_or(0) <= 0 || period.value_or(0) <= 0) continue;
    const double cores = static_cast<double>(*quota) / static_cast<double>(*period);
    minimum = std::min(cores, minimum.value_or(cores));
  }
  return minimum;
}

}  // namespace lockstep
