#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <string_view>

#include "core/types.hpp"

namespace lockstep {

using Path = std::filesystem::path;

// An open file descriptor, closed on exec.
class File {
 public:
  File(const Path& path, int flags, int mode = 0666);
  ~File();
  File(const File&) = delete;
  File& operator=(const File&) = delete;

  int descriptor() const { return descriptor_; }
  void write(std::string_view text);
  void sync();

 private:
  Path path_;
  int descriptor_;
};

// At most `maximum` bytes from the start of a file or pipe. Empty, with errno set, if it cannot be read.
std::optional<std::string> read_file(const Path& path, Bytes maximum = 16 * kMiB);

// Readers, and a machine that loses power, see the old content or the new and never a part.
void replace_file(const Path& path, std::string_view text);
// Returns false if the file system has no links.
bool replace_link(const Path& link, const Path& target);

// `path` if nothing has that name, and otherwise the first free one of name-2, name-3 and so on.
Path unused_path(const Path& path);
// Renames what is in the way to name-old, and returns its new path.
Path move_aside(const Path& path);

// Opens /dev/null in the place of closed standard streams. Otherwise the next files opened would get their output.
void open_closed_standard_streams();

// Flushes a file, or a folder's list of names, to the disk.
void sync_to_disk(const Path& path);

Path own_executable();

}  // namespace lockstep
