#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "config/value.hpp"
#include "core/files.hpp"

namespace lockstep {

// One setting as it was written, under its dotted key.
struct Setting {
  enum class Kind { kNull, kScalar, kList, kEmptyMapping, kNestedList };

  std::string key;
  std::string where;  // "cartpole.yaml:7" or "command line"
  Kind kind = Kind::kNull;
  std::string text = {};
  std::vector<std::string> items = {};
  bool feeds_alias = false;  // written under an anchor that is used elsewhere
  bool from_override = false;
  std::vector<Value> names = {};  // the parts of `key` as they were written, which may have dots of their own
  Value value = {};
};

// A YAML config, flattened, with anchors and merge keys resolved.
struct Document {
  static constexpr Bytes kLargestFile = kMiB;
  static constexpr Index kDeepestNesting = 32;
  static constexpr Index kMaxValues = 20'000;  // with aliases expanded

  std::string source;
  std::vector<Setting> settings;

  static Document parse(std::string_view text, const std::string& source);

  // Applies "KEY=VALUE".
  void override_with(const std::string& assignment);
  Document with(const std::vector<std::string>& assignments) const;
};

std::string read_config_file(const Path& path);

// Whether `key` is `section` or lies inside it.
bool is_within(std::string_view key, std::string_view section);

}  // namespace lockstep
