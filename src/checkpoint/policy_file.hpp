#pragma once

#include <memory>

#include "checkpoint/hdf5_file.hpp"
#include "checkpoint/saved_policy.hpp"

namespace lockstep {

// A checkpoint's model.h5, or a file that holds a policy alone. It stays readable when a live run removes it.
class PolicyFile {
 public:
  // Takes what find_model() does. Throws unless every array of the policy is there, in its shape. Of several groups of
  // agents it is the one named, or else the first.
  explicit PolicyFile(const Path& checkpoint, const std::string& group = "");

  // Empty unless there are several.
  const std::vector<std::string>& groups() const { return groups_; }
  // Of the policy's arrays in the file. The names that the calls below take are without it.
  const std::string& prefix() const { return prefix_; }
  // Throws if there are several groups. `how` says how one is named.
  void require_one_policy(std::string_view how) const;

  const Path& path() const { return file_->path(); }
  const Hdf5File& hdf5() const { return *file_; }
  const PolicyHeader& header() const { return header_; }
  const std::vector<StoredArray>& contents() const { return contents_; }
  // Null if there is none of that name.
  const StoredArray* find(std::string_view name) const;

  // Passes through `buffer`, of Hdf5File::kBlockBytes. Throws if the numbers cannot be used.
  void read(const PolicyArray& array, std::span<std::byte> buffer, std::span<std::byte> into) const;
  SavedPolicy load() const;

 private:
  std::unique_ptr<Hdf5File> file_;
  std::vector<StoredArray> contents_;
  std::vector<std::string> groups_;
  PolicyHeader header_;
  std::string prefix_;
};

void write_policy_file(const Path& path, const SavedPolicy& policy);

}  // namespace lockstep
