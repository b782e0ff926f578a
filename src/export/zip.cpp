#include "export/zip.hpp"

#include <zip.h>

#include <algorithm>
#include <array>

#include "core/error.hpp"
#include "core/text.hpp"

namespace lockstep {

namespace {

// Null, with the reason in `problem`, if it cannot be opened.
ZipArchive open_archive(const Path& path, int flags, std::string& problem) {
  int code = 0;
  ZipArchive archive(zip_open(path.c_str(), flags, &code), zip_discard);
  zip_error_t error;
  zip_error_init_with_code(&error, code);
  const std::unique_ptr<zip_error_t, void (*)(zip_error_t*)> owner(&error, zip_error_fini);
  problem = zip_error_strerror(&error);
  return archive;
}

}  // namespace

ZipReader::ZipReader(Path path, Index max_members) : path_(std::move(path)), archive_(nullptr, zip_discard) {
  std::string problem;
  archive_ = open_archive(path_, ZIP_RDONLY, problem);
  if (!archive_) refuse(problem);
  const Index count = zip_get_num_entries(archive_.get(), 0);
  if (count > max_members) bad_input("{} has more than {} members, the most that is read", path_.string(), max_members);
  for (Index number = 0; number < count; ++number) members_.push_back(describe_member(number));
}

void ZipReader::refuse(const std::string& problem) const {
  bad_input("{}: {}; the file is cut short or damaged", path_.string(), problem);
}

// A size is checked here, before memory is taken for it.
ZipMember ZipReader::describe_member(Index number) const {
  constexpr zip_uint64_t kBestDeflateRatio = 1032;
  zip_stat_t status;
  if (zip_stat_index(archive_.get(), number, 0, &status) != 0) refuse(zip_strerror(archive_.get()));
  const bool deflated = status.comp_method == ZIP_CM_DEFLATE;
  if ((!deflated && status.comp_method != ZIP_CM_STORE) || status.encryption_method != ZIP_EM_NONE) {
    bad_input("{}: {} is encrypted, or compressed by a method other than deflate; save it with numpy.savez",
              path_.string(), printable(status.name));
  }
  const zip_uint64_t stored = std::min<zip_uint64_t>(status.comp_size, std::filesystem::file_size(path_));
  if (status.size > stored * (deflated ? kBestDeflateRatio : 1))
    refuse(fmt::format("{} claims {} bytes, which {} cannot hold", printable(status.name), status.size, stored));
  return {status.name, number, static_cast<Bytes>(status.size)};
}

std::string ZipReader::read(const ZipMember& member, Bytes max_bytes) const {
  const std::unique_ptr<zip_file_t, int (*)(zip_file_t*)> file(zip_fopen_index(archive_.get(), member.number, 0),
                                                               zip_fclose);
  if (!file) refuse(fmt::format("{}: {}", printable(member.name), zip_strerror(archive_.get())));
  std::string bytes(std::min(max_bytes, member.bytes), '\0');
  bool is_whole = zip_fread(file.get(), bytes.data(), bytes.size()) == std::ssize(bytes);
  // libzip checks the CRC when a read meets the end.
  char past_end = 0;
  if (is_whole && std::ssize(bytes) == member.bytes) is_whole = zip_fread(file.get(), &past_end, 1) == 0;
  if (is_whole) return bytes;
  const bool is_altered = zip_error_code_zip(zip_file_get_error(file.get())) == ZIP_ER_CRC;
  refuse(printable(member.name) + (is_altered ? " does not match its checksum" : " cannot be decompressed"));
}

ZipWriter::ZipWriter(Path path) : path_(std::move(path)), archive_(nullptr, zip_discard) {
  std::string problem;
  archive_ = open_archive(path_, ZIP_CREATE | ZIP_EXCL, problem);
  if (!archive_) fail("cannot write {}: {}", path_.string(), problem);
}

void ZipWriter::check(bool succeeded) const {
  if (!succeeded) fail("cannot write {}: {}", path_.string(), zip_strerror(archive_.get()));
}

void ZipWriter::add(const std::string& name, std::string_view head, std::string_view body) {
  constexpr zip_uint16_t kFirstDay = 0x21;  // 1980-01-01
  const auto fragment = [](std::string_view bytes) {
    // NOLINTNEXTLINE(cppcoreguidelines-pro-type-const-cast): libzip only reads it
    return zip_buffer_fragment_t{reinterpret_cast<zip_uint8_t*>(const_cast<char*>(bytes.data())), bytes.size()};
  };
  const std::array fragments = {fragment(head), fragment(body)};
  std::unique_ptr<zip_source_t, void (*)(zip_source_t*)> source(
      zip_source_buffer_fragment(archive_.get(), fragments.data(), fragments.size(), 0), zip_source_free);
  check(source != nullptr);
  const zip_int64_t number = zip_file_add(archive_.get(), name.c_str(), source.get(), ZIP_FL_ENC_UTF_8);
  check(number >= 0);
  std::ignore = source.release();  // the archive owns it now
  check(zip_set_file_compression(archive_.get(), number, ZIP_CM_STORE, 0) == 0);
  check(zip_file_set_dostime(archive_.get(), number, 0, kFirstDay, 0) == 0);
}

void ZipWriter::finish() {
  check(zip_close(archive_.get()) == 0);
  std::ignore = archive_.release();  // closing has freed it
}

}  // namespace lockstep
