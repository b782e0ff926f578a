#include "core/spaces.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <numeric>
#include <tuple>

#include "core/error.hpp"
#include "core/text.hpp"

namespace lockstep {

float ActionDecoding::of(float number, Index column) const {
  const float stretched =
      low.empty() ? number
                  : std::clamp(std::lerp(low[column], high[column], (number + 1) / 2), low[column], high[column]);
  return static_cast<float>(first_option) + (rounded ? std::nearbyint(stretched) : stretched);
}

float open_if_largest(float bound) {
  constexpr float kLargest = 3.4e38F;  // python/lockstep/worker/actions.py has the same number
  return std::abs(bound) < kLargest ? bound : std::copysign(INFINITY, bound);
}

bool ActionSpec::operator==(const ActionSpec& other) const {
  const auto rest = [](const ActionSpec& head) {
    return std::tie(head.name, head.kind, head.size, head.masked, head.used_by, head.grid, head.decoding);
  };
  return rest(*this) == rest(other) && std::ranges::equal(low, other.low, {}, open_if_largest, open_if_largest) &&
         std::ranges::equal(high, other.high, {}, open_if_largest, open_if_largest);
}

Index Spaces::find_entry(std::string_view name) const {
  const auto found = std::ranges::find(observations, name, &ObservationEntry::name);
  return found == observations.end() ? -1 : found - observations.begin();
}

Bytes Spaces::entry_offset(Index entry) const {
  Bytes offset = 0;
  for (Index i = 0; i < std::ssize(observations); ++i) {
    offset = round_up(offset, size_of(observations[i].type));
    if (i == entry) break;
    offset += element_count(observations[i].shape) * size_of(observations[i].type);
  }
  return offset;
}

Bytes Spaces::mask_offset(Index head) const {
  Bytes offset = entry_offset(std::ssize(observations));
  for (Index i = 0; i < head; ++i) offset += actions[i].masked ? actions[i].size : 0;
  return offset;
}

Bytes Spaces::record_bytes() const {
  Bytes alignment = 1;
  for (const ObservationEntry& entry : observations) alignment = std::max(alignment, size_of(entry.type));
  return round_up(mask_offset(std::ssize(actions)), alignment);
}

Index Spaces::action_width() const {
  Index width = 0;
  for (const ActionSpec& head : actions) width += head.width();
  return width;
}

Index Spaces::continuous_width() const {
  Index width = 0;
  for (const ActionSpec& head : actions) width += head.kind == ActionSpec::Kind::kContinuous ? head.size : 0;
  return width;
}

void Spaces::clip_to_bounds(std::span<float> action_rows) const {
  const Index width = action_width();
  Index column = 0;
  for (const ActionSpec& head : actions) {
    for (Index i = 0; i < std::ssize(head.low); ++i) {
      for (Index at = column + i; at < std::ssize(action_rows); at += width) {
        action_rows[at] = std::clamp(action_rows[at], head.low[i], head.high[i]);
      }
    }
    column += head.width();
  }
}

void Spaces::check() const {
  const auto require = [](bool holds, const std::string& name, const char* problem) {
    if (!holds) bad_input("the spaces do not fit together: {} {}", printable(name), problem);
  };
  require(!observations.empty() && !actions.empty(), "the environment", "needs an observation and an action");
  for (const ObservationEntry& entry : observations) {
    require(std::ranges::all_of(entry.shape, [](Index side) { return side > 0; }), entry.name, "has an empty side");
    if (const std::vector<Index>& sizes = entry.one_hot.sizes; !sizes.empty()) {
      const auto fits = [&](Index size) { return size > 0 && size <= element_count(entry.shape); };
      require(entry.type == DType::kUInt8 && std::ranges::all_of(sizes, fits) &&
                  std::ranges::all_of(entry.one_hot.shape, fits) && sizes.size() == entry.one_hot.starts.size() &&
                  std::ssize(sizes) == element_count(entry.one_hot.shape) &&
                  entry.shape == Shape{std::reduce(sizes.begin(), sizes.end())},
              entry.name, "is not the one-hot form of its choices");
    }
    if (entry.plane_classes.empty()) continue;
    require(entry.shape.size() == 3 && entry.shape.front() == std::ssize(entry.plane_classes) &&
                std::ranges::min(entry.plane_classes) >= 0,
            entry.name, "needs three dimensions, and a class count for each plane");
  }
  const ActionSpec& function = actions.front();
  for (const ActionSpec& head : actions) {
    const bool discrete = head.kind == ActionSpec::Kind::kDiscrete;
    require(std::ssize(head.low) == (discrete ? 0 : head.size) && head.high.size() == head.low.size(), head.name,
            "has the wrong number of bounds");
    const ActionDecoding& decoding = head.decoding;
    require(decoding.low.size() == decoding.high.size() &&
                (decoding.low.empty() || decoding.low.size() == head.low.size()) &&
                std::ranges::equal(decoding.low, decoding.high, std::less_equal()),
            head.name, "is stretched to bounds that do not fit it");
    for (const Index option : head.used_by) {
      require(discrete && &head != &function && function.kind == head.kind && option >= 0 && option < function.size,
              head.name, "is an argument of a function that there is not");
    }
    if (head.grid.empty()) continue;
    const Index grid = find_entry(head.grid);
    require(discrete && grid >= 0 && !observations[grid].plane_classes.empty() &&
                head.size == element_count(observations[grid].shape) / observations[grid].shape.front(),
            head.name, "does not have an option for each cell of its grid");
  }
}

std::string Spaces::describe() const {
  std::string text = agents.empty() ? "observes" : fmt::format("has {}, observes", counted(agent_count(), "agent"));
  for (const ObservationEntry& entry : observations) {
    text += fmt::format(" {} {}{},", entry.name, dtype_name(entry.type), format_shape(entry.shape));
  }
  text += " acts with";
  for (const ActionSpec& head : actions) {
    const bool discrete = head.kind == ActionSpec::Kind::kDiscrete;
    text += fmt::format(" {} {}{}[{}],", head.name, head.masked ? "masked " : "", discrete ? "discrete" : "continuous",
                        head.size);
  }
  text.pop_back();
  return text;
}

}  // namespace lockstep
