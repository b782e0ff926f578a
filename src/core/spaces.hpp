#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "core/shape.hpp"

namespace lockstep {

inline constexpr std::uint8_t kNoLabel = 255;

// How an environment's own whole numbers became an entry: a byte for each option of each.
struct OneHot {
  Shape shape;  // as the environment gives them
  std::vector<Index> starts;
  std::vector<Index> sizes;  // empty for an entry that comes as it is

  bool operator==(const OneHot&) const = default;
};

// How a head's numbers become the environment's own, which the environment's side does in training.
struct ActionDecoding {
  Index first_option = 0;
  // What -1 and 1 stand for; empty if they are not stretched.
  std::vector<float> low = {};
  std::vector<float> high = {};
  bool rounded = false;

  float of(float number, Index column) const;
  bool operator==(const ActionDecoding&) const = default;
};

struct ObservationEntry {
  std::string name;
  DType type = DType::kFloat32;
  Shape shape;
  // Marks the feature planes of a grid, [planes, height, width]: how many classes each has, or 0 for an amount.
  std::vector<Index> plane_classes = {};
  // Marks labels for an auxiliary loss, which no policy sees: bytes that each hold one of this many classes, or
  // kNoLabel.
  Index label_classes = 0;
  OneHot one_hot = {};

  bool operator==(const ObservationEntry&) const = default;
};

// One choice among `size` options, or `size` real numbers within bounds.
struct ActionSpec {
  enum class Kind { kDiscrete, kContinuous };

  std::string name;
  Kind kind = Kind::kDiscrete;
  Index size = 0;
  bool masked = false;  // discrete only: each observation says which options are legal
  std::vector<float> low = {};
  std::vector<float> high = {};
  // An argument counts only with these options of the first head, the function. Empty for a head that always counts.
  std::vector<Index> used_by = {};
  // The entry of feature planes whose cells are its options, row by row. Empty for a head that is not spatial.
  std::string grid = {};
  ActionDecoding decoding = {};
  // On the first head of a Python environment: the nesting, shapes and types of its whole action space, for the Python
  // API. It is not compared.
  std::string structure = {};

  Index width() const { return kind == Kind::kDiscrete ? 1 : size; }
  // Bounds are compared as open_if_largest() leaves them, since a stored policy may have them as they were declared.
  bool operator==(const ActionSpec& other) const;
};

// Environments write the largest float, or its usual rounding, for no bound. That becomes infinite.
float open_if_largest(float bound);

// One agent's part of the spaces of a whole slot, in which its entries and heads are named "<agent>.<name>".
struct AgentSpec {
  std::string name;
  Range entries;
  Range heads;
  Index player = 0;  // whose record and row of actions hold them

  bool operator==(const AgentSpec&) const = default;
};

// What one player of an environment sees and does.
//
// An observation travels as one record of bytes, so that a batch moves with one copy and pixels stay bytes: the
// entries in order, each aligned to its type, then a byte per option of each masked head. An action is one row of
// floats: the heads in order, a discrete one as the index of its option.
struct Spaces {
  std::vector<ObservationEntry> observations;
  std::vector<ActionSpec> actions;
  Index players = 1;
  // Where agents differ or come and go, a slot has one record and one row of actions for them all. Entries that are no
  // agent's make up the global state.
  std::vector<AgentSpec> agents = {};

  Index agent_count() const { return agents.empty() ? players : std::ssize(agents); }
  bool is_multi_agent() const { return players > 1 || !agents.empty(); }

  Index find_entry(std::string_view name) const;  // -1 for none
  Bytes entry_offset(Index entry) const;
  Bytes mask_offset(Index head) const;
  Bytes record_bytes() const;

  Index action_width() const;
  Index continuous_width() const;

  void clip_to_bounds(std::span<float> action_rows) const;
  // Throws if the parts do not fit together.
  void check() const;
  std::string describe() const;

  bool operator==(const Spaces&) const = default;
};

}  // namespace lockstep
