#include "checkpoint/hdf5_file.hpp"

#include <hdf5.h>
#define XXH_INLINE_ALL
#include <xxhash.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <utility>

#include "checkpoint/format.hpp"
#include "core/file_errors.hpp"
#include "core/progress.hpp"
#include "core/text.hpp"

namespace lockstep {
namespace {

using Extents = std::vector<hsize_t>;

constexpr Bytes kLongestText = 16 * kMiB;
constexpr const char* kDigestsAttribute = "xxh3_64";
constexpr const char* kDigestSeedAttribute = "digest_seed";

void start_library() {
  static const bool started = [] {
    // After a close that failed on a full disk, HDF5 1.10 crashes in its own exit handler.
    return H5dont_atexit() >= 0 && H5Eset_auto2(H5E_DEFAULT, nullptr, nullptr) >= 0;
  }();
  if (!started) fail("the HDF5 library did not start");
}

std::string deepest_error() {
  std::string text = "unknown error";
  H5Ewalk2(
      H5E_DEFAULT, H5E_WALK_UPWARD,
      [](unsigned depth, const H5E_error2_t* error, void* found) {
        if (depth == 0 && error->desc != nullptr) *static_cast<std::string*>(found) = error->desc;
        return 0;
      },
      &text);
  return text;
}

// HDF5 gives the number of a failed system call only inside its message. 0 for any other failure.
int system_error_in(const std::string& message) {
  constexpr std::string_view kOpening = "errno = ";
  const std::size_t opening = message.rfind(kOpening);
  return opening == std::string::npos ? 0
                                      : static_cast<int>(std::strtol(&message[opening + kOpening.size()], nullptr, 10));
}

hid_t native_type(DType type) {
  const std::array types = {H5T_NATIVE_UINT8,  H5T_NATIVE_INT8,  H5T_NATIVE_UINT16, H5T_NATIVE_INT16,
                            H5T_NATIVE_UINT32, H5T_NATIVE_INT32, H5T_NATIVE_UINT64, H5T_NATIVE_INT64,
                            H5T_NATIVE_FLOAT,  H5T_NATIVE_DOUBLE};
  return types.at(static_cast<std::size_t>(type));
}

Extents extents(const Shape& shape) { return {shape.begin(), shape.end()}; }

hid_t make_space(const Shape& shape) {
  return H5Screate_simple(static_cast<int>(shape.size()), extents(shape).data(), nullptr);
}

herr_t select_block(hid_t space, const ArrayBlocks::Block& block) {
  return H5Sselect_hyperslab(space, H5S_SELECT_SET, extents(block.start).data(), nullptr, extents(block.extents).data(),
                             nullptr);
}

std::string stored_type_name(hid_t type) {
  const H5T_class_t kind = H5Tget_class(type);
  if (kind != H5T_FLOAT && kind != H5T_INTEGER) return kind == H5T_STRING ? StoredArray::kText : "other";
  const char* integer = kind == H5T_INTEGER && H5Tget_sign(type) == H5T_SGN_NONE ? "uint" : "int";
  return fmt::format("{}{}", kind == H5T_FLOAT ? "float" : integer, 8 * H5Tget_size(type));
}

}  // namespace

int Hdf5Handle::close() { return id_ < 0 ? 0 : close_(std::exchange(id_, -1)); }

template <class Status>
Status Hdf5File::checked(Status status, const std::string& what) const {
  if (status >= 0) return status;
  const std::string message = deepest_error();
  const int number = system_error_in(message);
  const std::string reason = number != 0 ? explain_file_error(number) : message;
  if (is_new_) fail("cannot write {} of {}: {}", what, path_.string(), reason);
  if (number == ENOENT) bad_input("{} is missing", path_.string());
  // An address that makes no sense gives EINVAL.
  if (number != 0 && number != EINVAL) throw UnreadableFile(fmt::format("cannot read {}: {}", path_.string(), reason));
  bad_input("cannot read {} of {}: {}. It is damaged, or not a Lockstep checkpoint", what, path_.string(), message);
}

Hdf5File::Hdf5File(Path path) : path_(std::move(path)), is_new_(false), file_(open(), H5Fclose) {
  if (has_attribute(kDigestSeedAttribute)) digest_seed_ = read_attribute(kDigestSeedAttribute);
}

Hdf5File::Hdf5File(Path path, std::uint64_t digest_seed)
    : path_(std::move(path)), is_new_(true), file_(open(), H5Fclose), digest_seed_(digest_seed) {
  write_attribute(kDigestSeedAttribute, static_cast<Index>(digest_seed));
}

hid_t Hdf5File::open() const {
  start_library();
  const std::string what = "the header";
  const Hdf5Handle access(checked(H5Pcreate(H5P_FILE_ACCESS), what), H5Pclose);
#if H5_VERSION_GE(1, 12, 1) || (H5_VERSION_GE(1, 10, 7) && !H5_VERSION_GE(1, 11, 0))
  // A file is never open for writing under its final name, and cluster file systems often have no locks.
  checked(H5Pset_file_locking(access.id(), false, true), what);
#endif
  if (!is_new_) return checked(H5Fopen(path_.c_str(), H5F_ACC_RDONLY, access.id()), what);
  // The oldest format with checksums on its metadata.
  checked(H5Pset_libver_bounds(access.id(), H5F_LIBVER_V110, H5F_LIBVER_V110), what);
  const Hdf5Handle creation(checked(H5Pcreate(H5P_FILE_CREATE), what), H5Pclose);
  checked(H5Pset_obj_track_times(creation.id(), false), what);
  return checked(H5Fcreate(path_.c_str(), H5F_ACC_EXCL, creation.id(), access.id()), what);
}

void Hdf5File::finish() {
  checked(file_.close(), "the end");
  sync_to_disk(path_);
}

void Hdf5File::write_attribute(const std::string& name, Index value) {
  const Hdf5Handle space(checked(H5Screate(H5S_SCALAR), name), H5Sclose);
  Hdf5Handle attribute(
      checked(H5Acreate2(file_.id(), name.c_str(), H5T_NATIVE_INT64, space.id(), H5P_DEFAULT, H5P_DEFAULT), name),
      H5Aclose);
  checked(H5Awrite(attribute.id(), H5T_NATIVE_INT64, &value), name);
  checked(attribute.close(), name);
}

bool Hdf5File::has_attribute(const std::string& name) const {
  return checked(H5Aexists(file_.id(), name.c_str()), name) > 0;
}

Index Hdf5File::read_attribute(const std::string& name) const {
  const Hdf5Handle attribute(checked(H5Aopen(file_.id(), name.c_str(), H5P_DEFAULT), name), H5Aclose);
  const Hdf5Handle space(checked(H5Aget_space(attribute.id()), name), H5Sclose);
  if (H5Sget_simple_extent_npoints(space.id()) != 1) bad_input("{}: {} is not one number", path_.string(), name);
  Index value = 0;
  checked(H5Aread(attribute.id(), H5T_NATIVE_INT64, &value), name);
  return value;
}

hid_t Hdf5File::create_dataset(const std::string& name, hid_t type, const Shape& shape, const Shape& chunk) {
  // No object records a time, so equal runs write equal files.
  const Hdf5Handle group_creation(checked(H5Pcreate(H5P_GROUP_CREATE), name), H5Pclose);
  checked(H5Pset_obj_track_times(group_creation.id(), false), name);
  for (std::size_t slash = name.find('/'); slash != std::string::npos; slash = name.find('/', slash + 1)) {
    const std::string parent = name.substr(0, slash);
    if (checked(H5Lexists(file_.id(), parent.c_str(), H5P_DEFAULT), name) > 0) continue;
    Hdf5Handle group(
        checked(H5Gcreate2(file_.id(), parent.c_str(), H5P_DEFAULT, group_creation.id(), H5P_DEFAULT), name), H5Gclose);
    checked(group.close(), name);
  }
  const Hdf5Handle creation(checked(H5Pcreate(H5P_DATASET_CREATE), name), H5Pclose);
  checked(H5Pset_obj_track_times(creation.id(), false), name);
  checked(H5Pset_chunk(creation.id(), static_cast<int>(chunk.size()), extents(chunk).data()), name);
  checked(H5Pset_fletcher32(creation.id()), name);
  const Hdf5Handle space(checked(make_space(shape), name), H5Sclose);
  return checked(H5Dcreate2(file_.id(), name.c_str(), type, space.id(), H5P_DEFAULT, creation.id(), H5P_DEFAULT), name);
}

std::uint64_t Hdf5File::digest(const std::string& name, Index block, std::span<const std::byte> bytes) const {
  const std::uint64_t array_seed = XXH3_64bits_withSeed(name.data(), name.size(), digest_seed_.value_or(0));
  return XXH3_64bits_withSeed(bytes.data(), bytes.size(), array_seed + static_cast<std::uint64_t>(block));
}

void Hdf5File::write_digests(const std::string& name, hid_t dataset, const Digests& digests) {
  const Hdf5Handle space(checked(make_space({std::ssize(digests)}), name), H5Sclose);
  Hdf5Handle attribute(
      checked(H5Acreate2(dataset, kDigestsAttribute, H5T_NATIVE_UINT64, space.id(), H5P_DEFAULT, H5P_DEFAULT), name),
      H5Aclose);
  checked(H5Awrite(attribute.id(), H5T_NATIVE_UINT64, digests.data()), name);
  checked(attribute.close(), name);
}

// Empty if the dataset has none.
Hdf5File::Digests Hdf5File::read_digests(const std::string& name, hid_t dataset, Index blocks) const {
  if (checked(H5Aexists(dataset, kDigestsAttribute), name) == 0) return {};
  const Hdf5Handle attribute(checked(H5Aopen(dataset, kDigestsAttribute, H5P_DEFAULT), name), H5Aclose);
  const Hdf5Handle space(checked(H5Aget_space(attribute.id()), name), H5Sclose);
  if (H5Sget_simple_extent_npoints(space.id()) != blocks)
    bad_input("{}: {} does not have a digest for each block. It is damaged", path_.string(), printable(name));
  Digests digests(blocks);
  checked(H5Aread(attribute.id(), H5T_NATIVE_UINT64, digests.data()), name);
  return digests;
}

void Hdf5File::check_digest(const std::string& name, const Digests& digests, Index block,
                            std::span<const std::byte> bytes) const {
  if (digests.empty() || digests[block] == digest(name, block, bytes)) return;
  bad_input("{}: {} does not match its digest, so it is damaged. If it was edited on purpose, delete its attribute {}",
            path_.string(), printable(name), kDigestsAttribute);
}

// A fixed-length string in a dataset: variable-length ones live in a heap that has no checksum.
void Hdf5File::write_text(const std::string& name, const std::string& text) {
  const Hdf5Handle type(checked(H5Tcopy(H5T_C_S1), name), H5Tclose);
  checked(H5Tset_size(type.id(), text.size() + 1), name);
  checked(H5Tset_cset(type.id(), H5T_CSET_UTF8), name);
  Hdf5Handle dataset(create_dataset(name, type.id(), {1}, {1}), H5Dclose);
  checked(H5Dwrite(dataset.id(), type.id(), H5S_ALL, H5S_ALL, H5P_DEFAULT, text.c_str()), name);
  write_digests(name, dataset.id(), {digest(name, 0, std::as_bytes(std::span(text)))});
  checked(dataset.close(), name);
}

std::string Hdf5File::read_text(const std::string& name) const {
  const Hdf5Handle dataset(checked(H5Dopen2(file_.id(), name.c_str(), H5P_DEFAULT), name), H5Dclose);
  const Hdf5Handle type(checked(H5Dget_type(dataset.id()), name), H5Tclose);
  const Hdf5Handle space(checked(H5Dget_space(dataset.id()), name), H5Sclose);
  if (H5Tget_class(type.id()) != H5T_STRING || H5Tis_variable_str(type.id()) != 0 ||
      H5Sget_simple_extent_npoints(space.id()) != 1 || H5Tget_size(type.id()) > kLongestText) {
    bad_input("{}: {} is not one fixed-length string of at most 16 MiB", path_.string(), name);
  }
  std::string text(H5Tget_size(type.id()), '\0');
  checked(H5Dread(dataset.id(), type.id(), H5S_ALL, H5S_ALL, H5P_DEFAULT, text.data()), name);
  text.resize(std::strlen(text.c_str()));
  check_digest(name, read_digests(name, dataset.id(), 1), 0, std::as_bytes(std::span(text)));
  return text;
}

void Hdf5File::write_array(const std::string& name, DType type, const Shape& shape, const Source& source) {
  const ArrayBlocks blocks(shape, type);
  Hdf5Handle dataset(create_dataset(name, native_type(type), shape, blocks.full_extents()), H5Dclose);
  const Hdf5Handle space(checked(H5Dget_space(dataset.id()), name), H5Sclose);
  Digests digests(blocks.count());
  for (Index number = 0; number < blocks.count(); ++number) {
    progress().step();
    const ArrayBlocks::Block block = blocks[number];
    const std::span<const std::byte> bytes = source(block.offset, block.bytes);
    digests[number] = digest(name, number, bytes);
    // A chunk that is never written reads as zeros, so the unfilled part of a replay takes no disk.
    if (bytes.front() == std::byte{0} && std::memcmp(bytes.data(), bytes.data() + 1, bytes.size() - 1) == 0) continue;
    const Hdf5Handle memory(checked(make_space(block.extents), name), H5Sclose);
    checked(select_block(space.id(), block), name);
    checked(H5Dwrite(dataset.id(), native_type(type), memory.id(), space.id(), H5P_DEFAULT, bytes.data()), name);
  }
  write_digests(name, dataset.id(), digests);
  checked(dataset.close(), name);
}

hid_t Hdf5File::open_array(const std::string& name, const Shape& shape) const {
  std::string problem = "is not there";
  if (const Hdf5Handle dataset(H5Dopen2(file_.id(), name.c_str(), H5P_DEFAULT), H5Dclose); dataset.id() >= 0) {
    const Shape stored = describe_dataset(name, dataset.id()).shape;
    if (stored == shape) {
      checked(H5Iinc_ref(dataset.id()), name);
      return dataset.id();
    }
    problem = fmt::format("has shape {} where {} is needed", format_shape(stored), format_shape(shape));
  }
  verify(list());  // damage can look like either
  throw MismatchedArray(fmt::format("{}: {} {}", path_.string(), name, problem));
}

void Hdf5File::read_array(const std::string& name, DType type, const Shape& shape, Range rows,
                          std::span<std::byte> buffer, const Sink& sink) const {
  const Hdf5Handle dataset(open_array(name, shape), H5Dclose);
  const Hdf5Handle space(checked(H5Dget_space(dataset.id()), name), H5Sclose);
  const ArrayBlocks blocks(shape, type);
  const Digests digests = read_digests(name, dataset.id(), blocks.count());
  const Bytes row_bytes = element_count(shape) / shape.front() * size_of(type);
  const Range wanted = blocks.covering(rows);
  for (Index number = wanted.first; number < wanted.end(); ++number) {
    progress().step();
    const ArrayBlocks::Block block = blocks[number];
    const std::span<std::byte> bytes = buffer.first(block.bytes);
    const Hdf5Handle memory(checked(make_space(block.extents), name), H5Sclose);
    checked(select_block(space.id(), block), name);
    checked(H5Dread(dataset.id(), native_type(type), memory.id(), space.id(), H5P_DEFAULT, bytes.data()), name);
    check_digest(name, digests, number, bytes);
    const Bytes first = std::max(block.offset, rows.first * row_bytes);
    const Bytes end = std::min(block.offset + block.bytes, rows.end() * row_bytes);
    sink(first - rows.first * row_bytes, bytes.subspan(first - block.offset, end - first));
  }
}

StoredArray Hdf5File::describe_dataset(const std::string& name, hid_t dataset) const {
  const Hdf5Handle type(checked(H5Dget_type(dataset), name), H5Tclose);
  const Hdf5Handle space(checked(H5Dget_space(dataset), name), H5Sclose);
  const Hdf5Handle creation(checked(H5Dget_create_plist(dataset), name), H5Pclose);
  Extents stored(checked(H5Sget_simple_extent_ndims(space.id()), name));
  checked(H5Sget_simple_extent_dims(space.id(), stored.data(), nullptr), name);
  StoredArray array{name, stored_type_name(type.id()), {stored.begin(), stored.end()}};
  for (int filter = checked(H5Pget_nfilters(creation.id()), name); filter-- > 0;) {
    const H5Z_filter_t kind = H5Pget_filter2(creation.id(), filter, nullptr, nullptr, nullptr, 0, nullptr, nullptr);
    if (checked(kind, name) == H5Z_FILTER_FLETCHER32) array.checksummed = true;
  }
  return array;
}

std::vector<StoredArray> Hdf5File::list() const {
  std::vector<std::string> names;
  const auto collect = [](hid_t /*group*/, const char* name, const H5L_info_t* link, void* found) {
    if (link->type == H5L_TYPE_HARD) static_cast<std::vector<std::string>*>(found)->emplace_back(name);
    return 0;
  };
  // Asked for any other order, HDF5 1.10 crashes on a damaged group while it frees the table that it was sorting.
  checked(H5Lvisit(file_.id(), H5_INDEX_NAME, H5_ITER_NATIVE, collect, &names), "the list of arrays");
  std::ranges::sort(names);
  std::vector<StoredArray> arrays;
  for (const std::string& name : names) {
    const Hdf5Handle object(checked(H5Oopen(file_.id(), name.c_str(), H5P_DEFAULT), name), H5Oclose);
    if (H5Iget_type(object.id()) == H5I_DATASET) arrays.push_back(describe_dataset(name, object.id()));
  }
  return arrays;
}

void Hdf5File::verify(const std::vector<StoredArray>& arrays) const {
  // Chunks that were never written take no disk, so a file's size does not bound the time that reading it takes.
  constexpr double kMaxElements = 1e12;
  double elements = 0;
  for (const StoredArray& array : arrays) {
    double own = 1;
    for (const Index extent : array.shape) own *= static_cast<double>(static_cast<hsize_t>(extent));
    elements += own;
    if (elements <= kMaxElements) continue;
    bad_input("{}: {} claims the shape {}, and the most that a file may hold is 10^12 numbers", path_.string(),
              printable(array.name), format_shape(array.shape));
  }
  std::vector<std::byte> buffer(kBlockBytes);
  for (const StoredArray& array : arrays) {
    if (!array.checksummed || array.shape.empty() || std::ranges::count(array.shape, 0) > 0) continue;
    if (array.type == StoredArray::kText) {
      read_text(array.name);
      continue;
    }
    const Hdf5Handle dataset(checked(H5Dopen2(file_.id(), array.name.c_str(), H5P_DEFAULT), array.name), H5Dclose);
    const Hdf5Handle stored(checked(H5Dget_type(dataset.id()), array.name), H5Tclose);
    auto type = DType::kUInt8;  // its own, which needs no conversion, or else float64
    while (type != DType::kFloat64 && checked(H5Tequal(stored.id(), native_type(type)), array.name) == 0)
      type = static_cast<DType>(static_cast<int>(type) + 1);
    read_array(array.name, type, array.shape, {0, array.shape.front()}, buffer, [](Bytes, auto) {});
  }
}

std::string hdf5_version() { return fmt::format("HDF5 {}.{}.{}", H5_VERS_MAJOR, H5_VERS_MINOR, H5_VERS_RELEASE); }

}  // namespace lockstep
