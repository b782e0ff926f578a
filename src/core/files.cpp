#include "core/files.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <array>
#include <cstdio>
#include <memory>

#include "core/error.hpp"
#include "core/file_errors.hpp"

namespace lockstep {
namespace {

Path temporary_beside(const Path& path) { return path.parent_path() / ("." + path.filename().string() + ".new"); }

struct CloseStream {
  void operator()(std::FILE* stream) const {
    const int earlier = errno;
    static_cast<void>(std::fclose(stream));  // nothing was written
    errno = earlier;
  }
};

}  // namespace

File::File(const Path& path, int flags, int mode)
    : path_(path), descriptor_(::open(path.c_str(), flags | O_CLOEXEC, mode)) {
  if (descriptor_ < 0) fail("cannot open {}: {}", path.string(), explain_file_error(errno));
}

File::~File() { ::close(descriptor_); }

void File::write(std::string_view text) {
  while (!text.empty()) {
    const ssize_t written = ::write(descriptor_, text.data(), text.size());
    if (written >= 0) {
      text.remove_prefix(written);
    } else if (errno != EINTR) {
      fail("cannot write {}: {}", path_.string(), explain_file_error(errno));
    }
  }
}

void File::sync() {
  // Some network file systems cannot sync a folder, and say so with EINVAL.
  if (::fsync(descriptor_) != 0 && errno != EINVAL)
    fail("cannot write {} to disk: {}", path_.string(), explain_file_error(errno));
}

std::optional<std::string> read_file(const Path& path, Bytes maximum) {
  const std::unique_ptr<std::FILE, CloseStream> stream(std::fopen(path.c_str(), "re"));
  if (!stream) return std::nullopt;
  std::string text;
  std::array<char, 4096> block{};
  while (std::ssize(text) < maximum) {
    const auto wanted = std::min<std::size_t>(block.size(), maximum - std::ssize(text));
    const std::size_t got = std::fread(block.data(), 1, wanted, stream.get());
    text.append(block.data(), got);
    if (got < wanted) break;
  }
  if (std::ferror(stream.get()) != 0) return std::nullopt;
  return text;
}

void replace_file(const Path& path, std::string_view text) {
  const Path temporary = temporary_beside(path);
  {
    File file(temporary, O_WRONLY | O_CREAT | O_TRUNC);
    file.write(text);
    file.sync();
  }
  std::filesystem::rename(temporary, path);
}

bool replace_link(const Path& link, const Path& target) {
  const Path temporary = temporary_beside(link);
  std::filesystem::remove_all(temporary);  // a copy may have turned a leftover into a folder
  if (::symlink(target.c_str(), temporary.c_str()) != 0) {
    if (errno == EPERM || errno == EOPNOTSUPP || errno == ENOSYS) return false;
    fail("cannot make the link {}: {}", link.string(), explain_file_error(errno));
  }
  std::filesystem::rename(temporary, link);
  return true;
}

Path unused_path(const Path& path) {
  Path unused = path;
  for (Index number = 2; std::filesystem::exists(std::filesystem::symlink_status(unused)); ++number)
    unused.replace_filename(fmt::format("{}-{}{}", path.stem().string(), number, path.extension().string()));
  return unused;
}

Path move_aside(const Path& path) {
  Path aside = unused_path(path.parent_path() / (path.stem().string() + "-old" + path.extension().string()));
  std::filesystem::rename(path, aside);
  return aside;
}

void open_closed_standard_streams() {
  for (const int stream : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) {
    // open() takes the lowest free number, which is this one.
    if (::fcntl(stream, F_GETFD) < 0 && ::open("/dev/null", O_RDWR) < 0)
      fail("cannot open /dev/null: {}", errno_text());
  }
}

void sync_to_disk(const Path& path) { File(path, O_RDONLY).sync(); }

Path own_executable() { return std::filesystem::read_symlink("/proc/self/exe"); }

}  // namespace lockstep
