#include "core/file_errors.hpp"

#include "core/error.hpp"

namespace lockstep {
namespace {

const char* advice_for(int error_number) {
  switch (error_number) {
    case EACCES:
    case EPERM:
      return "check its owner and that of its folder with `ls -ld`, and use chmod or another folder";
    case ENOSPC:
    case EDQUOT:
      return "free some space or lower checkpoint.keep, and continue a run with --resume";
    case EFBIG:
      return "raise the limit with `ulimit -f` or use another file system, and continue a run with --resume";
    case EROFS:
      return "use a folder that can be written";
    case EMFILE:
    case ENFILE:
      return "raise the limit with `ulimit -n`";
    case ENOENT:
    case ENOTDIR:
    case EISDIR:
    case EEXIST:
    case ENOTEMPTY:
    case ELOOP:
    case ENAMETOOLONG:
      return "check the path, and that nothing else is moving or removing it";
    default:
      return "check that its file system is mounted and working, and try again";
  }
}

}  // namespace

std::string explain_file_error(int error_number) {
  return fmt::format("{}; {}", errno_text(error_number), advice_for(error_number));
}

std::string describe_file_error(std::string_view doing, const std::filesystem::filesystem_error& error) {
  std::string text = fmt::format("cannot {}: ", doing);
  if (!error.path1().empty())
    text +=
        fmt::format("{}{}{}: ", error.path1().string(), error.path2().empty() ? "" : " to ", error.path2().string());
  return text + explain_file_error(error.code().value());
}

void with_file_errors(std::string_view doing, const std::function<void()>& work) {
  try {
    work();
  } catch (const std::filesystem::filesystem_error& error) {
    fail("{}", describe_file_error(doing, error));
  }
}

}  // namespace lockstep
