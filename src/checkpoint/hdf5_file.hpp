#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "checkpoint/array_blocks.hpp"
#include "core/files.hpp"
#include "core/shape.hpp"

namespace lockstep {

// An HDF5 identifier and the call that closes it.
class Hdf5Handle {
 public:
  using Close = int (*)(std::int64_t);

  Hdf5Handle(std::int64_t id, Close closer) : id_(id), close_(closer) {}
  ~Hdf5Handle() { close(); }
  Hdf5Handle(const Hdf5Handle&) = delete;
  Hdf5Handle& operator=(const Hdf5Handle&) = delete;

  std::int64_t id() const { return id_; }
  // Negative on failure. A full disk may show only here.
  int close();

 private:
  std::int64_t id_;
  Close close_;
};

// An array as a file lists it.
struct StoredArray {
  static constexpr const char* kText = "text";

  std::string name;
  std::string type;  // NumPy's name for numbers, kText, or "other"
  Shape shape;
  bool checksummed = false;
};

// A file in which every byte is under a checksum. Arrays pass through a caller's buffer block by block, so neither
// writing nor reading needs a second copy of them in memory.
//
// HDF5's Fletcher-32 passes a chunk of zeros, or one that belongs elsewhere. So each block also has an XXH3 digest,
// which depends on its array's name, its place in the array and the file's digest seed.
class Hdf5File {
 public:
  static constexpr Bytes kBlockBytes = ArrayBlocks::kMaxBytes;

  // Gives, or takes, the bytes at an offset into a flattened array.
  using Source = std::function<std::span<const std::byte>(Bytes offset, Bytes count)>;
  using Sink = std::function<void(Bytes offset, std::span<const std::byte> bytes)>;

  // Opens a file to read.
  explicit Hdf5File(Path path);
  // Creates one. Files that could be mixed up should have different seeds.
  Hdf5File(Path path, std::uint64_t digest_seed);

  const Path& path() const { return path_; }
  // Empty for a file of the first release, which has no digests.
  std::optional<std::uint64_t> digest_seed() const { return digest_seed_; }

  void write_attribute(const std::string& name, Index value);
  void write_text(const std::string& name, const std::string& text);
  void write_array(const std::string& name, DType type, const Shape& shape, const Source& source);
  // Closes a new file and syncs it to the disk.
  void finish();

  // By name.
  std::vector<StoredArray> list() const;
  // Reads those that have checksums, and throws if one does not match.
  void verify(const std::vector<StoredArray>& arrays) const;

  bool has_attribute(const std::string& name) const;
  Index read_attribute(const std::string& name) const;
  std::string read_text(const std::string& name) const;
  // Reads some of the first dimension of an array that must have this type and shape. Offsets count from `rows.first`.
  void read_array(const std::string& name, DType type, const Shape& shape, Range rows, std::span<std::byte> buffer,
                  const Sink& sink) const;

 private:
  using Digests = std::vector<std::uint64_t>;

  std::int64_t open() const;
  std::int64_t open_array(const std::string& name, const Shape& shape) const;
  std::uint64_t digest(const std::string& name, Index block, std::span<const std::byte> bytes) const;
  void write_digests(const std::string& name, std::int64_t dataset, const Digests& digests);
  Digests read_digests(const std::string& name, std::int64_t dataset, Index blocks) const;
  void check_digest(const std::string& name, const Digests& digests, Index block,
                    std::span<const std::byte> bytes) const;
  StoredArray describe_dataset(const std::string& name, std::int64_t dataset) const;
  std::int64_t create_dataset(const std::string& name, std::int64_t type, const Shape& shape, const Shape& chunk);
  template <class Status>
  Status checked(Status status, const std::string& what) const;

  Path path_;
  bool is_new_;
  Hdf5Handle file_;
  std::optional<std::uint64_t> digest_seed_;
};

std::string hdf5_version();

}  // namespace lockstep
