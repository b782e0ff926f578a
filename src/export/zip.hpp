#pragma once

#include <memory>
#include <string>
#include <vector>

#include "core/files.hpp"

struct zip;

namespace lockstep {

struct ZipMember {
  std::string name;
  Index number = 0;
  Bytes bytes = 0;
};

using ZipArchive = std::unique_ptr<zip, void (*)(zip*)>;

// Reads stored and deflated members.
class ZipReader {
 public:
  ZipReader(Path path, Index max_members);

  const std::vector<ZipMember>& members() const { return members_; }
  // Its first `max_bytes`. If that is all of them, they are checked against its CRC.
  std::string read(const ZipMember& member, Bytes max_bytes) const;

 private:
  ZipMember describe_member(Index number) const;
  [[noreturn]] void refuse(const std::string& problem) const;

  Path path_;
  ZipArchive archive_;
  std::vector<ZipMember> members_;
};

// Stores members uncompressed and without times, so that equal contents make equal files.
class ZipWriter {
 public:
  explicit ZipWriter(Path path);

  // Its content is `head`, then `body`. Both must last until finish().
  void add(const std::string& name, std::string_view head, std::string_view body);
  void finish();

 private:
  void check(bool succeeded) const;

  Path path_;
  ZipArchive archive_;
};

}  // namespace lockstep
