#pragma once

#include "checkpoint/hdf5_file.hpp"
#include "checkpoint/saved_policy.hpp"

namespace lockstep {

struct Inspection {
  PolicyHeader header;
  std::vector<StoredArray> tensors;  // of the first file
  std::vector<Path> files;           // all that were read
  Index missing_shards = 0;
  Index verified = 0;                          // arrays that matched their checksums
  Index unchecked = 0;                         // arrays that have none
  std::vector<PolicyDescription> groups = {};  // empty for a policy of one agent
};

// Reads everything that a checkpoint, or a safetensors or npz file, holds. Throws if any of it is damaged.
Inspection inspect(const Path& checkpoint);

}  // namespace lockstep
