#pragma once

#include <lockstep/environment.h>

#include <string>
#include <utility>
#include <vector>

#include "config/value.hpp"
#include "env/environment.hpp"

namespace lockstep {

inline constexpr std::string_view kCallersPlugin = "(caller)";

// A plugin's library, opened and asked what it is with these options. Throws if either cannot be used.
class Plugin {
 public:
  // `callers` is what the path kCallersPlugin stands for, and may be null.
  Plugin(std::string path, const Value& options, const lockstep_plugin* callers);
  Plugin(const Plugin&) = delete;
  Plugin& operator=(const Plugin&) = delete;

  const std::string& path() const { return path_; }
  const lockstep_plugin& calls() const { return calls_; }
  const std::vector<lockstep_option>& options() const { return options_; }
  const Spaces& spaces() const { return spaces_; }
  Packing packing(Index entry) const { return packings_.at(entry); }
  // Without its entries and heads, which are in spaces().
  const lockstep_description& description() const { return description_; }
  // Throws if a call has returned a message.
  void check(const char* failure, const char* call) const;

 private:
  const lockstep_plugin* find_calls(const lockstep_plugin* callers) const;
  void open(const lockstep_plugin* given);
  void describe();
  void read_agents();
  void check_goals() const;
  void check_device_calls() const;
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
