#pragma once

#include <lockstep/environment.h>

#include <string>
#include <utility>
#include <vector>

#include "config/value.hpp"
#include "env/environment.hpp"

namespace lockstep {

inline constexpr std::string_view kCallersPlugin = "(caller)";

// While this lives, the path kCallersPlugin means these calls, which are linked into the program. They may be null.
class CallersPlugin {
 public:
  explicit CallersPlugin(const lockstep_plugin* calls) { current() = calls; }
  ~CallersPlugin() { current() = nullptr; }
  CallersPlugin(const CallersPlugin&) = delete;
  CallersPlugin& operator=(const CallersPlugin&) = delete;

  static const lockstep_plugin*& current() {
    thread_local const lockstep_plugin* calls = nullptr;
    return calls;
  }
};

// A plugin's library, opened and asked what it is with these options. Throws if either cannot be used.
class Plugin {
 public:
  Plugin(std::string path, const Value& options);
  Plugin(const Plugin&) = delete;
  Plugin& operator=(const Plugin&) = delete;

  const std::string& path() const { return path_; }
  const lockstep_plugin& calls() const { return calls_; }
  const std::vector<lockstep_option>& options() const { return options_; }
  const Spaces& spaces() const { return spaces_; }
  Packing packing(Index entry) const { return packings_.at(entry); }
  // Without its entries and heads, which are in spaces().
  const lockstep_description& description() const { return description_; }

 private:
  const lockstep_plugin* find_calls() const;
  void open();
  void describe();
  void check_goals() const;
  void require(bool condition, const std::string& otherwise) const;
  ObservationEntry read_entry(const lockstep_entry& entry) const;
  ActionSpec read_head(const lockstep_head& head) const;

  std::string path_;
  std::vector<std::string> option_texts_;
  std::vector<lockstep_option> options_;
  lockstep_plugin calls_{};  // null where its version has none
  lockstep_description description_{};
  Spaces spaces_;
  std::vector<Packing> packings_;
};

}  // namespace lockstep
