#include "export/inspect.hpp"

#include <algorithm>

#include "checkpoint/policy_file.hpp"
#include "checkpoint/state_files.hpp"
#include "export/formats.hpp"
#include "export/state_dict.hpp"

namespace lockstep {
namespace {

void list_only_group(Inspection& found) {
  if (!found.header.description.agents.empty()) found.groups = {found.header.description};
}

Inspection inspect_tensors(const TensorFile& file) {
  Inspection found{read_state_dict(file, nullptr).header, {}, {file.path}};
  for (const auto& [name, tensor] : file.tensors)
    found.tensors.push_back({name, tensor.encoding.name(), tensor.shape, file.checksummed});
  (file.checksummed ? found.verified : found.unchecked) = std::ssize(found.tensors);
  list_only_group(found);
  return found;
}

void verify_arrays(const Hdf5File& file, Inspection& found) {
  const std::vector<StoredArray> arrays = file.list();
  file.verify(arrays);
  const Index verified = std::ranges::count(arrays, true, &StoredArray::checksummed);
  found.verified += verified;
  found.unchecked += std::ssize(arrays) - verified;
  found.files.push_back(file.path());
}

// A live run may remove them at any time, which is not damage.
void verify_shards(const Path& folder, Index shards, Inspection& found) {
  std::vector<Path> paths;
  std::error_code removed;
  for (std::filesystem::directory_iterator entry(folder, removed), end; entry != end; entry.increment(removed))
    paths.push_back(entry->path());
  std::ranges::sort(paths);
  found.missing_shards = std::max<Index>(shards, 0);
  for (const Path& path : paths) {
    const std::string name = path.filename();
    const bool is_shard = name.starts_with("shard-");
    if (!is_checkpoint_file(path) || name == kModelFile) continue;
    try {
      verify_arrays(Hdf5File(path), found);
      if (is_shard && found.missing_shards > 0) --found.missing_shards;
    } catch (const Error&) {
      if (std::filesystem::exists(path)) throw;
    }
  }
}

}  // namespace

Inspection inspect(const Path& checkpoint) {
  if (const std::optional<TensorFile> tensors = open_tensor_file(checkpoint)) return inspect_tensors(*tensors);
  const bool is_folder = std::filesystem::is_directory(checkpoint);
  const PolicyFile model(checkpoint);
  Inspection found{model.header(), model.contents()};
  std::erase_if(found.tensors, [](const StoredArray& array) { return array.type == StoredArray::kText; });
  for (const std::string& group : model.groups())
    found.groups.push_back(PolicyFile(model.path(), group).header().description);
  if (found.groups.empty()) list_only_group(found);
  verify_arrays(model.hdf5(), found);
  if (is_folder && model.hdf5().has_attribute("shards"))
    verify_shards(model.path().parent_path(), model.hdf5().read_attribute("shards"), found);
  return found;
}

}  // namespace lockstep
