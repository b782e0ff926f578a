#pragma once

#include <string>
#include <string_view>

#include "core/stopwatch.hpp"
#include "distributed/group.hpp"

namespace lockstep {

// What the job tells its user, on standard error. Only the first rank prints.
class Console {
 public:
  explicit Console(const Group& world);

  bool is_terminal() const { return columns_ > 0; }

  void say(std::string_view text);
  void warn(std::string_view text);
  // Says the first non-empty text among the ranks', once. Every rank calls it.
  void warn_once(const Group& world, const std::string& text);

  // Whether a terminal's progress bar should be redrawn now.
  bool bar_is_due() const;
  void draw_bar(double fraction, std::string_view status);

 private:
  void write(std::string_view text);

  bool is_first_rank_;
  int columns_;
  bool bar_shown_ = false;
  Stopwatch since_bar_;
};

}  // namespace lockstep
