#include "checkpoint/policy_file.hpp"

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

PolicyHeader read_policy_header(const Hdf5File& file) {
  require_known_format(file.path(), file.read_attribute("format_version"));
  return {file.path(), file.read_attribute("step"), file.read_text("config"), file.read_text("policy")};
}

}  // namespace

PolicyFile::PolicyFile(const Path& checkpoint)
    : file_(open_model(checkpoint)), header_(read_policy_header(*file_)), contents_(file_->list()) {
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

const StoredArray* PolicyFile::find(std::string_view name) const {
  const auto found = std::ranges::find(contents_, name, &StoredArray::name);
  return found == contents_.end() ? nullptr : &*found;
}

void PolicyFile::read(const PolicyArray& array, std::span<std::byte> buffer, std::span<std::byte> into) const {
  file_->read_array(array.name, array.type, array.shape, {0, array.shape.front()}, buffer,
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
