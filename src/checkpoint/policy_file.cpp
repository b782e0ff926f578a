#include "checkpoint/policy_file.hpp"

#include <fmt/ranges.h>

#include <algorithm>

#include "checkpoint/checkpoint_list.hpp"
#include "checkpoint/state_files.hpp"
#include "core/file_errors.hpp"
#include "core/text.hpp"

namespace lockstep {
namespace {

// A live run may remove a checkpoint between its being found and opened, and then has a newer one.
std::unique_ptr<Hdf5File> open_model(const Path& checkpoint) {
  constexpr int kAttempts = 5;
  if (checkpoint.extension() == ".safetensors" || checkpoint.extension() == ".npz") {
    bad_input("{0} is not a Lockstep checkpoint; make one of it with `lockstep convert {0} policy.h5`",
              shell_word(checkpoint.string()));
  }
  for (int attempt = 1;; ++attempt) {
    try {
      return std::make_unique<Hdf5File>(find_model(checkpoint));
    } catch (const Error&) {
      if (attempt == kAttempts) throw;
    } catch (const std::filesystem::filesystem_error& error) {
      if (attempt == kAttempts) bad_input("{}", describe_file_error("read the checkpoint", error));
    }
  }
}

std::vector<StoredArray> list_known_format(const Hdf5File& file) {
  require_known_format(file.path(), file.read_attribute("format_version"));
  return file.list();
}

std::vector<std::string> list_groups(const std::vector<StoredArray>& contents) {
  std::vector<std::string> groups;
  for (const StoredArray& array : contents) {
    const std::string name = Path(array.name).parent_path().filename();
    if (array.name == group_prefix(name) + "policy") groups.push_back(name);
  }
  return groups;
}

PolicyHeader read_policy_header(const Hdf5File& file, const std::vector<std::string>& groups,
                                const std::string& group) {
  const bool is_listed = std::ranges::count(groups, group) > 0;
  PolicyHeader header{file.path(), file.read_attribute("step"), file.read_text("config"),
                      file.read_text((is_listed ? group_prefix(group) : "") + "policy")};
  if (group.empty() || header.description.group == group) return header;
  const std::string known = groups.empty() ? header.description.group : fmt::format("{}", fmt::join(groups, ", "));
  bad_input("{} has no group {}; it has {}", file.path().string(), printable(group),
            known.empty() ? "a policy for one agent" : printable(known));
}

}  // namespace

PolicyFile::PolicyFile(const Path& checkpoint, const std::string& group)
    : file_(open_model(checkpoint)),
      contents_(list_known_format(*file_)),
      groups_(list_groups(contents_)),
      header_(read_policy_header(*file_, groups_, group)),
      prefix_(groups_.empty() ? "" : group_prefix(header_.description.group)) {
  for (const PolicyArray& array : header_.arrays) {
    const StoredArray* stored = find(array.name);
    if (stored == nullptr && !array.is_optional()) {
      bad_input("{} has no {}, of shape {}, which its policy needs", path().string(), printable(array.name),
                format_shape(array.shape));
    }
    if (stored != nullptr && stored->shape != array.shape) {
      bad_input("{}: {} has shape {} where {} is needed", path().string(), printable(array.name),
                format_shape(stored->shape), format_shape(array.shape));
    }
  }
}

void PolicyFile::require_one_policy(std::string_view how) const {
  if (groups_.empty()) return;
  bad_input("{} has a policy for each of the groups {}; choose one with {}", path().string(),
            printable(fmt::format("{}", fmt::join(groups_, ", "))), how);
}

const StoredArray* PolicyFile::find(std::string_view name) const {
  const auto found = std::ranges::find(contents_, prefix_ + std::string(name), &StoredArray::name);
  return found == contents_.end() ? nullptr : &*found;
}

void PolicyFile::read(const PolicyArray& array, std::span<std::byte> buffer, std::span<std::byte> into) const {
  file_->read_array(prefix_ + array.name, array.type, array.shape, {0, array.shape.front()}, buffer,
                    [&](Bytes offset, std::span<const std::byte> bytes) { std::ranges::copy(bytes, &into[offset]); });
  require_usable(path(), array, into);
}

SavedPolicy PolicyFile::load() const {
  SavedPolicy policy(path(), header_);
  std::vector<std::byte> buffer(Hdf5File::kBlockBytes);
  for (const PolicyArray& array : header_.arrays) {
    if (find(array.name) == nullptr) continue;
    policy.arrays.push_back({array, std::vector<std::byte>(array.bytes())});
    read(array, buffer, policy.arrays.back().data);
  }
  return policy;
}

void write_policy_file(const Path& path, const SavedPolicy& policy) {
  Hdf5File file(path, policy.header.step);
  file.write_attribute("format_version", kFormatVersion);
  file.write_attribute("step", policy.header.step);
  file.write_text("config", policy.header.config);
  file.write_text("policy", policy.header.policy);
  for (const SavedPolicy::Array& array : policy.arrays) {
    file.write_array(array.name, array.type, array.shape,
                     [&](Bytes offset, Bytes count) { return std::span(array.data).subspan(offset, count); });
  }
  file.finish();
}

}  // namespace lockstep
