#include "algorithms/off_policy/action_bounds.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <limits>

namespace lockstep {
namespace {

constexpr const char* kActionBoundsKey = "algorithm.action_bounds";

bool is_bounded(const ActionSpec& head) {
  const auto finite = [](float bound) { return std::isfinite(bound); };
  return head.kind == ActionSpec::Kind::kContinuous && std::ranges::all_of(head.low, finite) &&
         std::ranges::all_of(head.high, finite);
}

// Read only where it is set, so that no other run's config shows it.
std::vector<double> read_declared_bounds(ConfigReader& config) {
  constexpr double kMax = std::numeric_limits<float>::max();
  if (config.peek(kActionBoundsKey) == nullptr) return {};
  bool is_list = false;
  return config.optional_reals(kActionBoundsKey, "null", {-kMax, kMax}, is_list);
}

std::vector<ActionSpec> with_bounds(std::vector<ActionSpec> heads, const std::vector<double>& bounds) {
  std::size_t next = 0;
  for (ActionSpec& head : heads) {
    for (std::size_t column = 0; column < head.low.size(); ++column) {
      head.low[column] = static_cast<float>(bounds.at(next++));
      head.high[column] = static_cast<float>(bounds.at(next++));
    }
  }
  return heads;
}

}  // namespace

std::vector<std::string> action_bounds_overrides(const PolicyDescription& policy) {
  if (!policy.has_bounded_actions() || !std::ranges::all_of(policy.spaces.actions, is_bounded)) return {};
  std::vector<double> bounds;
  for (const ActionSpec& head : policy.spaces.actions) {
    for (std::size_t column = 0; column < head.low.size(); ++column)
      bounds.insert(bounds.end(), {head.low[column], head.high[column]});
  }
  const auto is_largest = [](double bound) { return std::isinf(open_if_largest(static_cast<float>(bound))); };
  if (std::ranges::none_of(bounds, is_largest)) return {};
  return {fmt::format("{}=[{:.17e}]", kActionBoundsKey, fmt::join(bounds, ", "))};
}

std::vector<ActionSpec> read_bounded_actions(ConfigReader& config, const EnvSpec* env_spec) {
  const std::vector<double> declared = read_declared_bounds(config);
  if (env_spec == nullptr) return {};
  const Spaces& spaces = env_spec->spaces();
  std::vector<ActionSpec> heads = spaces.actions;
  const bool has_all = std::ssize(declared) == 2 * spaces.continuous_width();
  if (has_all) heads = with_bounds(heads, declared);
  // Heads are equal if they differ only in how they write an open bound.
  if (!declared.empty() && (!has_all || heads != spaces.actions)) {
    config.complain(kActionBoundsKey, "is not the low and the high of each of the environment's actions; remove it");
  } else if (spaces.is_multi_agent() || !std::ranges::all_of(heads, is_bounded)) {
    config.complain("algorithm.name",
                    fmt::format("needs one player with continuous actions within finite bounds, and the environment "
                                "{}; try ppo or dqn",
                                spaces.describe()));
  }
  return heads;
}

}  // namespace lockstep
