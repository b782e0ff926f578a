#include "metrics/console.hpp"

#include <fcntl.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>

#include "core/files.hpp"
#include "core/text.hpp"
#include "distributed/launcher.hpp"

namespace lockstep {
namespace {

int columns_of(int descriptor) {
  winsize size{};
  if (isatty(descriptor) == 0) return 0;
  return ioctl(descriptor, TIOCGWINSZ, &size) == 0 && size.ws_col > 0 ? size.ws_col : 80;
}

// 0 unless standard error ends up on a terminal. Under mpirun it is a pipe, so mpirun's own is the one to ask.
int terminal_columns() {
  if (environment_variable("TERM") == "dumb") return 0;
  const auto mpirun = parent_mpirun();
  if (!mpirun) return columns_of(STDERR_FILENO);
  try {
    const Path stream = fmt::format("/proc/{}/fd/2", *mpirun);
    return std::filesystem::is_character_file(stream)
               ? columns_of(File(stream, O_WRONLY | O_NOCTTY | O_NONBLOCK).descriptor())
               : 0;
  } catch (const std::exception&) {
    return 0;  // another user's terminal, after su
  }
}

}  // namespace

Console::Console(const Group& world)
    : is_first_rank_(world.is_first()), columns_(is_first_rank_ ? terminal_columns() : 0) {}

// The bar is a whole line that the next one replaces, because launchers hold back lines that have not ended.
void Console::write(std::string_view text) {
  if (!is_first_rank_) return;
  const std::string line =
      fmt::format("{}{}{}", bar_shown_ ? "\033[A\033[2K" : "", text, text.ends_with('\n') ? "" : "\n");
  static_cast<void>(std::fwrite(line.data(), 1, line.size(), stderr));  // a lost log line must not end a run
}

void Console::say(std::string_view text) {
  write(text);
  bar_shown_ = false;
}

void Console::warn(std::string_view text) { say(fmt::format("warning: {}", text)); }

void Console::warn_once(const Group& world, const std::string& text) {
  const std::vector<std::string> texts = world.gather(text);
  const auto first = std::ranges::find_if_not(texts, &std::string::empty);
  if (first != texts.end()) warn(*first);
}

bool Console::bar_is_due() const { return is_terminal() && (!bar_shown_ || since_bar_.seconds() > 0.1); }

void Console::draw_bar(double fraction, std::string_view status) {
  const Index width = std::clamp<Index>(columns_ - std::ssize(status) - 10, 0, 30);
  const auto filled = static_cast<Index>(std::clamp(fraction, 0.0, 1.0) * static_cast<double>(width));
  const std::string line = fmt::format("[{}{}] {:3.0f}% {}", std::string(filled, '#'), std::string(width - filled, '-'),
                                       100 * std::min(fraction, 1.0), status);
  write(std::string_view(line).substr(0, columns_ - 1));
  bar_shown_ = true;
  since_bar_.restart();
}

}  // namespace lockstep
