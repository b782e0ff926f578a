// The offsets are those of the ZIP format's fixed records.
#include "export/zip.hpp"

#include <zlib.h>

#include <algorithm>
#include <memory>

#include "core/error.hpp"
#include "core/text.hpp"

namespace lockstep {
namespace {

constexpr std::string_view kLocalMark = "PK\3\4";
constexpr std::string_view kCentralMark = "PK\1\2";
constexpr std::string_view kEndMark = "PK\5\6";
constexpr std::string_view kWideLocatorMark = "PK\6\7";
constexpr Bytes kLocalBytes = 30;
constexpr Bytes kCentralBytes = 46;
constexpr Bytes kEndBytes = 22;
constexpr Bytes kWideLocatorBytes = 20;
constexpr Bytes kWideEndBytes = 56;
constexpr Bytes kLargestDirectory = 16 * kMiB;
constexpr Index kSeeWideField = 0xFFFFFFFF;
constexpr Index kBestDeflateRatio = 1032;

constexpr auto kRead16 = field_at<std::uint16_t>;
constexpr auto kRead32 = field_at<std::uint32_t>;
constexpr auto kRead64 = field_at<std::uint64_t>;
constexpr auto kWrite16 = field_bytes<std::uint16_t>;
constexpr auto kWrite32 = field_bytes<std::uint32_t>;

std::uint32_t crc_of(std::string_view bytes, std::uint32_t earlier = 0) {
  return bytes.empty() ? earlier : crc32_z(earlier, reinterpret_cast<const Bytef*>(bytes.data()), bytes.size());
}

void widen_fields(ZipMember& member, std::string_view extras) {
  constexpr Index kWideTag = 1;
  while (extras.size() >= 4) {
    std::string_view body = extras.substr(4, kRead16(extras, 2));
    const bool is_wide = kRead16(extras, 0) == kWideTag;
    extras.remove_prefix(4 + body.size());
    for (Bytes* field : {&member.bytes, &member.stored_bytes, &member.header_offset}) {
      if (!is_wide || *field != kSeeWideField || body.size() < 8) continue;
      *field = kRead64(body, 0);
      body.remove_prefix(8);
    }
  }
}

}  // namespace

ZipReader::ZipReader(const Path& path, Index max_members) : file_(path) {
  const auto [offset, bytes] = find_directory();
  if (bytes > kLargestDirectory) refuse(fmt::format("its list of members claims {} bytes", bytes));
  const std::string directory = file_.read(offset, bytes, "the list of members");
  for (std::string_view rest = directory; !rest.empty();) {
    if (std::ssize(members_) == max_members)
      bad_input("{} has more than {} members, the most that is read", path.string(), max_members);
    members_.push_back(parse_member(rest));
  }
}

void ZipReader::refuse(const std::string& problem) const {
  bad_input("{}: {}; the file is cut short or damaged", file_.path().string(), problem);
}

std::pair<Bytes, Bytes> ZipReader::find_directory() const {
  constexpr Bytes kLongestComment = 0xFFFF;
  const Bytes tail_bytes = std::min(file_.size(), kWideLocatorBytes + kEndBytes + kLongestComment);
  const std::string tail = file_.read(file_.size() - tail_bytes, tail_bytes, "the end");
  const auto end = static_cast<Bytes>(tail_bytes < kEndBytes ? -1 : tail.rfind(kEndMark, tail_bytes - kEndBytes));
  if (end < 0) refuse("it does not end in a list of members");
  const Bytes locator = end - kWideLocatorBytes;
  if (locator < 0 || tail.compare(locator, 4, kWideLocatorMark) != 0)
    return {kRead32(tail, end + 16), kRead32(tail, end + 12)};
  const std::string wide = file_.read(kRead64(tail, locator + 8), kWideEndBytes, "the end");
  return {kRead64(wide, 48), kRead64(wide, 40)};
}

ZipMember ZipReader::parse_member(std::string_view& directory) const {
  const bool has_head = std::ssize(directory) >= kCentralBytes && directory.starts_with(kCentralMark);
  const Bytes length =
      has_head ? kCentralBytes + kRead16(directory, 28) + kRead16(directory, 30) + kRead16(directory, 32) : 0;
  if (!has_head || length > std::ssize(directory)) refuse("its list of members makes no sense");
  const Index method = kRead16(directory, 10);
  ZipMember member{std::string(directory.substr(kCentralBytes, kRead16(directory, 28))),
                   method == Z_DEFLATED,
                   static_cast<std::uint32_t>(kRead32(directory, 16)),
                   kRead32(directory, 24),
                   kRead32(directory, 20),
                   kRead32(directory, 42)};
  widen_fields(member, directory.substr(kCentralBytes + member.name.size(), kRead16(directory, 30)));
  if ((method != 0 && !member.deflated) || (kRead16(directory, 8) & 1) != 0) {
    bad_input("{}: {} is encrypted, or compressed by a method other than deflate; save it with numpy.savez",
              file_.path().string(), printable(member.name));
  }
  file_.require(member.header_offset, member.stored_bytes, member.name);
  if (member.bytes < 0 || member.bytes > member.stored_bytes * (member.deflated ? kBestDeflateRatio : 1)) {
    refuse(fmt::format("{} claims {} bytes, which {} cannot hold", printable(member.name),
                       static_cast<std::uint64_t>(member.bytes), member.stored_bytes));
  }
  directory.remove_prefix(length);
  return member;
}

std::string ZipReader::read(const ZipMember& member, Bytes maximum) const {
  const std::string local = file_.read(member.header_offset, kLocalBytes, member.name);
  if (!local.starts_with(kLocalMark)) refuse(printable(member.name) + " is not where the list of members has it");
  const Bytes offset = member.header_offset + kLocalBytes + kRead16(local, 26) + kRead16(local, 28);
  const Bytes wanted = std::min(maximum, member.bytes);
  std::string bytes =
      member.deflated ? inflate_member(member, offset, wanted) : file_.read(offset, wanted, member.name);
  if (wanted == member.bytes && crc_of(bytes) != member.checksum)
    refuse(printable(member.name) + " does not match its checksum");
  return bytes;
}

std::string ZipReader::inflate_member(const ZipMember& member, Bytes offset, Bytes wanted) const {
  constexpr Bytes kPieceBytes = 16 * kKiB;
  z_stream stream{};
  if (inflateInit2(&stream, -MAX_WBITS) != Z_OK) fail("zlib did not start");
  const std::unique_ptr<z_stream, int (*)(z_stream*)> ending(&stream, inflateEnd);
  std::string bytes(wanted, '\0');
  std::string chunk;
  for (Bytes taken = 0, done = 0; done < wanted;) {
    if (stream.avail_in == 0) {
      chunk = file_.read(offset + taken, std::min(kPieceBytes, member.stored_bytes - taken), member.name);
      taken += std::ssize(chunk);
      stream.next_in = reinterpret_cast<Bytef*>(chunk.data());
      stream.avail_in = chunk.size();
    }
    const Bytes room = std::min(wanted - done, kGiB);
    stream.next_out = reinterpret_cast<Bytef*>(&bytes[done]);
    stream.avail_out = room;
    const int status = inflate(&stream, Z_NO_FLUSH);
    done += room - stream.avail_out;
    if (status != Z_OK && done < wanted) refuse(printable(member.name) + " cannot be decompressed");
  }
  return bytes;
}

void ZipWriter::add(const std::string& name, std::string_view head, std::string_view body) {
  constexpr Index kZipVersion = 20;
  constexpr Index kUtf8Names = 1 << 11;
  constexpr Index kFirstDay = 0x21;  // 1980-01-01
  const Bytes bytes = std::ssize(head) + std::ssize(body);
  const std::string common = kWrite16(kZipVersion) + kWrite16(kUtf8Names) + kWrite16(0) + kWrite16(0) +
                             kWrite16(kFirstDay) + kWrite32(crc_of(body, crc_of(head))) + kWrite32(bytes) +
                             kWrite32(bytes) + kWrite16(std::ssize(name)) + kWrite16(0);
  const std::string no_comment_disk_or_attributes(10, '\0');
  directory_ += fmt::format("{}{}{}{}{}{}", kCentralMark, kWrite16(kZipVersion), common, no_comment_disk_or_attributes,
                            kWrite32(offset_), name);
  file_.write(fmt::format("{}{}{}{}", kLocalMark, common, name, head));
  file_.write(body);
  offset_ += kLocalBytes + std::ssize(name) + bytes;
  ++count_;
}

void ZipWriter::finish() {
  file_.write(directory_ + std::string(kEndMark) + kWrite16(0) + kWrite16(0) + kWrite16(count_) + kWrite16(count_) +
              kWrite32(std::ssize(directory_)) + kWrite32(offset_) + kWrite16(0));
}

}  // namespace lockstep
