#pragma once

#include <optional>
#include <string>
#include <utility>
#include <vector>

namespace lockstep {

// Every setting of a run, defaults included, each as YAML text.
class ResolvedConfig {
 public:
  using Entry = std::pair<std::string, std::string>;

  void set(const std::string& key, std::string value) { entries_.emplace_back(key, std::move(value)); }
  std::optional<std::string> find(const std::string& key) const;
  void fix_on_resume(const std::string& key) { fixed_on_resume_.push_back(key); }
  const std::vector<std::string>& fixed_on_resume() const { return fixed_on_resume_; }
  const std::vector<Entry>& entries() const { return entries_; }

  // A config that reads back to the same settings.
  std::string yaml() const;

 private:
  std::vector<Entry> entries_;
  std::vector<std::string> fixed_on_resume_;
};

std::string yaml_string(const std::string& text);
std::string yaml_real(double value);

}  // namespace lockstep
