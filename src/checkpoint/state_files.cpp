#include "checkpoint/state_files.hpp"

#include <algorithm>

#include "checkpoint/hdf5_file.hpp"
#include "core/units.hpp"

namespace lockstep {
namespace {

// The files of one checkpoint have consecutive seeds, starting with the model's.
std::uint64_t shard_digest_seed(std::uint64_t model_seed, Index shard) {
  return model_seed + 1 + static_cast<std::uint64_t>(shard);
}

std::string attribute_of(const GpuPath& path) { return fmt::format("gpu_{}", path.key); }

void check_version(const Hdf5File& file) { require_known_format(file.path(), file.read_attribute("format_version")); }

void write_entries(Hdf5File& file, StateScope scope, const StateList& state, Device& device,
                   std::span<std::byte> staging) {
  for (const StateEntry& entry : state) {
    if (entry.scope != scope) continue;
    file.write_array(entry.name, entry.type, entry.shape, [&](Bytes offset, Bytes count) {
      if (entry.device.empty()) return entry.host.subspan(offset, count);
      device.download(staging.first(count), entry.device.subspan(offset, count));
      device.synchronize();
      return staging.first(count);
    });
  }
}

// Without a device, what is read goes nowhere.
Hdf5File::Sink into(const StateEntry& entry, Bytes first, Device* device) {
  return [&entry, first, device](Bytes offset, std::span<const std::byte> bytes) {
    if (device == nullptr) return;
    if (entry.device.empty()) {
      std::ranges::copy(bytes, &entry.host[first + offset]);
      return;
    }
    device->upload(entry.device.subspan(first + offset, std::ssize(bytes)), bytes);
    device->synchronize();
  };
}

void read_replicated(const Path& model, const StateList& state, Device* device, std::span<std::byte> staging) {
  const Hdf5File file(model);
  for (const StateEntry& entry : state) {
    if (entry.scope != StateScope::kReplicated) continue;
    file.read_array(entry.name, entry.type, entry.shape, {0, entry.shape.front()}, staging, into(entry, 0, device));
  }
}

bool has_array(const Hdf5File& file, const std::string& name, const Shape& shape) {
  return std::ranges::any_of(file.list(),
                             [&](const StoredArray& array) { return array.name == name && array.shape == shape; });
}

bool read_sharded(const Path& folder, const ModelHeader& header, Range slots, const StateList& state, Device* device,
                  std::span<std::byte> staging) {
  bool whole = true;
  for (Index shard = 0; shard < header.shards; ++shard) {
    const Range held = share_of(header.slots, shard, header.shards);
    const Index first = std::max(held.first, slots.first);
    const Index count = std::min(held.end(), slots.end()) - first;
    if (count <= 0) continue;

    // Says whether the file had the replay.
    const auto read = [&](const Path& path, bool sharded) {
      const Hdf5File file(path);
      check_version(file);
      if (Range{file.read_attribute("first_slot"), file.read_attribute("slots")} != held ||
          file.read_attribute("step") != header.step) {
        bad_input("{} does not hold slots {} to {} at step {}; it is from another checkpoint", path.string(),
                  held.first, held.end() - 1, header.step);
      }
      if (header.digest_seed && file.digest_seed() != shard_digest_seed(*header.digest_seed, shard))
        bad_input("{} does not belong to the {} beside it; it is from another checkpoint", path.string(), kModelFile);
      const bool replay = file.read_attribute("holds_replay") != 0;
      for (const StateEntry& entry : state) {
        if (!(entry.scope == StateScope::kSharded && sharded) && !(entry.scope == StateScope::kReplay && replay))
          continue;
        Shape stored = entry.shape;
        stored.front() = held.count;
        if (entry.is_optional && !has_array(file, entry.name, stored)) continue;
        file.read_array(entry.name, entry.type, stored, {first - held.first, count}, staging,
                        into(entry, (first - slots.first) * (entry.bytes() / slots.count), device));
      }
      return replay;
    };
    const Path beside = replay_path(folder, shard);
    whole =
        (read(shard_path(folder, shard), true) || (std::filesystem::exists(beside) && read(beside, false))) && whole;
  }
  return whole || std::ranges::count(state, StateScope::kReplay, &StateEntry::scope) == 0;
}

}  // namespace

Path shard_path(const Path& folder, Index shard) { return folder / fmt::format("shard-{}.h5", shard); }

Path replay_path(const Path& folder, Index shard) { return folder / fmt::format("replay-{}.h5", shard); }

bool is_checkpoint_file(const Path& file) {
  const std::string stem = file.stem();
  const Index shard = parse_integer(stem.substr(stem.find('-') + 1)).value_or(0);
  const Path name = file.filename();
  return name == kModelFile || name == shard_path({}, shard) || name == replay_path({}, shard);
}

std::uint64_t checkpoint_digest_seed(std::uint64_t run_seed, Index step) {
  constexpr std::uint64_t kOddMultiplier = 0x9E3779B97F4A7C15;  // spreads near seeds and steps far apart
  return (run_seed * kOddMultiplier + static_cast<std::uint64_t>(step)) * kOddMultiplier;
}

ModelHeader read_model_header(const Path& model) {
  const Hdf5File file(model);
  check_version(file);
  ModelHeader header{file.read_attribute("step"),
                     file.read_attribute("slots"),
                     file.read_attribute("shards"),
                     file.read_attribute("micro_batch_rows"),
                     file.read_attribute("convolution_workspace"),
                     file.read_text("config"),
                     file.read_text("policy")};
  if (header.step < 0 || header.shards < 1 || header.slots < header.shards || header.micro_batch_rows < 0) {
    bad_input("{}: its step, slots and shards make no sense; it is not a Lockstep checkpoint", model.string());
  }
  for (const GpuPath& path : kGpuPaths) {
    if (file.has_attribute(attribute_of(path)))
      header.gpu_paths.*path.choice = file.read_attribute(attribute_of(path)) != 0;
  }
  header.digest_seed = file.digest_seed();
  header.evaluation_is_due = file.has_attribute("evaluation_is_due");
  return header;
}

StateFiles::StateFiles(const MemoryScope& memory)
    : staging_(memory.pinned<std::byte>("checkpoint staging", {Hdf5File::kBlockBytes})) {}

void StateFiles::write_model(const Path& folder, const ModelHeader& header, const StateList& state,
                             Device& device) const {
  Hdf5File file(folder / kModelFile, header.digest_seed.value());
  file.write_attribute("format_version", kFormatVersion);
  file.write_attribute("step", header.step);
  file.write_attribute("slots", header.slots);
  file.write_attribute("shards", header.shards);
  file.write_attribute("micro_batch_rows", header.micro_batch_rows);
  file.write_attribute("convolution_workspace", header.convolution_workspace);
  for (const GpuPath& path : kGpuPaths) {
    if (const std::optional<bool> fast = header.gpu_paths.*path.choice)
      file.write_attribute(attribute_of(path), *fast ? 1 : 0);
  }
  if (header.evaluation_is_due) file.write_attribute("evaluation_is_due", 1);
  file.write_text("config", header.config);
  file.write_text("policy", header.policy);
  for (const auto& [group, policy] : header.group_policies) file.write_text(group_prefix(group) + "policy", policy);
  write_entries(file, StateScope::kReplicated, state, device, staging_);
  file.finish();
}

void StateFiles::write_shard(const Path& folder, const ModelHeader& header, Index rank, Range slots,
                             const StateList& state, Device& device, ReplaySaving saving) const {
  const auto write = [&](const Path& path, bool sharded, bool replay) {
    Hdf5File file(path, shard_digest_seed(header.digest_seed.value(), rank));
    file.write_attribute("format_version", kFormatVersion);
    file.write_attribute("step", header.step);
    file.write_attribute("first_slot", slots.first);
    file.write_attribute("slots", slots.count);
    file.write_attribute("holds_replay", replay ? 1 : 0);
    if (sharded) write_entries(file, StateScope::kSharded, state, device, staging_);
    if (replay) write_entries(file, StateScope::kReplay, state, device, staging_);
    file.finish();
  };
  write(shard_path(folder, rank), true, saving == ReplaySaving::kAll);
  if (saving == ReplaySaving::kNewest) write(replay_path(folder, rank), false, true);
}

void StateFiles::read_model(const Path& model, const StateList& state, Device& device) const {
  read_replicated(model, state, &device, staging_);
}

bool StateFiles::read_shards(const Path& folder, const ModelHeader& header, Range slots, const StateList& state,
                             Device& device) const {
  return read_sharded(folder, header, slots, state, &device, staging_);
}

void verify_state_files(const Path& folder, const ModelHeader& header, Range slots, const StateList& state) {
  std::vector<std::byte> staging(Hdf5File::kBlockBytes);
  if (slots.first == 0) read_replicated(folder / kModelFile, state, nullptr, staging);
  read_sharded(folder, header, slots, state, nullptr, staging);
}

}  // namespace lockstep
