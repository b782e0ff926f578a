#pragma once

#include <map>
#include <string>

#include "checkpoint/format.hpp"
#include "core/files.hpp"
#include "core/gpu_paths.hpp"
#include "device/device.hpp"
#include "memory/memory_layout.hpp"

namespace lockstep {

inline constexpr const char* kModelFile = "model.h5";

Path shard_path(const Path& folder, Index shard);
// Holds a replay that only the newest checkpoint keeps.
Path replay_path(const Path& folder, Index shard);
// Whether it has one of those three kinds of name.
bool is_checkpoint_file(const Path& file);

std::uint64_t checkpoint_digest_seed(std::uint64_t run_seed, Index step);

// What model.h5 holds besides arrays.
struct ModelHeader {
  Index step = 0;
  Index slots = 0;
  Index shards = 0;
  Index micro_batch_rows = 0;  // 0 unless memory or the config split the minibatches
  Bytes convolution_workspace = 0;
  std::string config;  // YAML
  std::string policy;  // JSON
  GpuPaths gpu_paths = {};
  std::optional<std::uint64_t> digest_seed = {};  // the first release has none
  bool evaluation_is_due = false;                 // that of this step was abandoned for a stop
  // By name, if there are several groups of agents. `policy` is then the first's. They are written, and not read back.
  std::map<std::string, std::string> group_policies = {};
};

ModelHeader read_model_header(const Path& model);

// Reads all that a rank with these slots would, to no end but to throw if it is damaged. `state` needs no memory.
void verify_state_files(const Path& folder, const ModelHeader& header, Range slots, const StateList& state);

// Moves a rank's named state between its memory and the files of a checkpoint folder.
class StateFiles {
 public:
  explicit StateFiles(const MemoryScope& memory);

  void write_model(const Path& folder, const ModelHeader& header, const StateList& state, Device& device) const;
  void write_shard(const Path& folder, const ModelHeader& header, Index rank, Range slots, const StateList& state,
                   Device& device, ReplaySaving saving) const;

  void read_model(const Path& model, const StateList& state, Device& device) const;
  // Collects these slots from whichever shards hold them, so the rank count may differ from the writer's. Returns
  // whether the replay was there for all of them.
  bool read_shards(const Path& folder, const ModelHeader& header, Range slots, const StateList& state,
                   Device& device) const;

  // Pinned, and free between calls.
  std::span<std::byte> staging() const { return staging_; }

 private:
  std::span<std::byte> staging_;
};

}  // namespace lockstep
