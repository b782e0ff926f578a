#pragma once

#include <string>
#include <vector>

#include "export/input_file.hpp"

namespace lockstep {

struct ZipMember {
  std::string name;
  bool deflated = false;
  std::uint32_t checksum = 0;
  Bytes bytes = 0;
  Bytes stored_bytes = 0;
  Bytes header_offset = 0;
};

// Reads stored and deflated members, with or without the 64-bit extensions.
class ZipReader {
 public:
  ZipReader(const Path& path, Index max_members);

  const std::vector<ZipMember>& members() const { return members_; }
  // Its first `maximum` bytes. If that is all of them they are held against its checksum.
  std::string read(const ZipMember& member, Bytes maximum) const;

 private:
  std::pair<Bytes, Bytes> find_directory() const;
  ZipMember parse_member(std::string_view& directory) const;
  std::string inflate_member(const ZipMember& member, Bytes offset, Bytes wanted) const;
  [[noreturn]] void refuse(const std::string& problem) const;

  InputFile file_;
  std::vector<ZipMember> members_;
};

// Stores members uncompressed and without times, so that equal contents make equal files. They stay below 2 GiB in all.
class ZipWriter {
 public:
  explicit ZipWriter(File& file) : file_(file) {}

  // Its content is `head`, then `body`.
  void add(const std::string& name, std::string_view head, std::string_view body);
  void finish();

 private:
  File& file_;
  Bytes offset_ = 0;
  Index count_ = 0;
  std::string directory_;
};

}  // namespace lockstep
