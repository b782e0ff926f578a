#pragma once

#include <map>

#include "core/spaces.hpp"
#include "kernels/distribution.hpp"
#include "kernels/squashed_gaussian.hpp"
#include "nn/graph.hpp"

namespace lockstep {

struct ImageInput {
  bool channels_first = true;
  float pixel_max = 255;  // by which pixels are divided

  bool operator==(const ImageInput&) const = default;
};

// An image is [height, width], or has channels before or after those, and then perhaps frames before everything.
struct ImageLayout {
  Index channels = 1;  // of all frames
  Index height = 0;
  Index width = 0;
  Index interleaved = 1;  // how many channels of a pixel lie side by side
};
ImageLayout image_layout(const Shape& shape, bool channels_first);

// The entries that are not taken as vectors or as feature planes, and those that not every network reads.
struct NetworkInputs {
  std::vector<std::string> unseen = {};
  std::map<std::string, ImageInput> images = {};
  std::vector<std::string> privileged = {};  // seen by the value network alone
  std::vector<std::string> policy_only = {};
};

ActionRange range_between(float low, float high);

inline bool is_planes(const ObservationEntry& entry) { return !entry.plane_classes.empty(); }
// An amount is shown as log(1 + x), a plane of few classes one-hot, and one of many as the binary digits of its class.
std::vector<PlaneChannel> channels_of(const ObservationEntry& planes);

// What a policy's action layer gives.
enum class HeadKind {
  kDistribution,      // logits and means
  kDeterministic,     // the actions themselves, with -1 and 1 standing for their bounds
  kQValues,           // Q values or, beside a value layer, advantages
  kSquashedGaussian,  // means and then log deviations; the tanh of a sample is the action, as with kDeterministic
};

// Everything about a policy but its numbers. Acting, evaluation and checkpoints read this, and not the algorithm.
struct PolicyDescription {
  Spaces spaces;
  std::vector<std::string> unseen;      // entries that are kept from the network
  std::vector<std::string> privileged;  // entries that are kept from the policy, and not from a critic
  std::map<std::string, ImageInput> images;
  bool normalize_observations = false;  // of the vector entries
  float observation_clip = 10;          // deviations, after normalising
  double min_variance = 0;
  // It starts with an input for each image or grid, then one for the vector entries, flattened and joined.
  Graph graph;
  Index action_layer = -1;  // logits, advantages or means, head after head
  Index value_layer = -1;   // -1 for none
  HeadKind head_kind = HeadKind::kDistribution;
  bool scale_actions = false;  // whether -1 and 1 stand for the bounds in a Gaussian policy's samples too
  float initial_log_std = 0;
  LogStdBounds log_std_bounds;  // of a squashed Gaussian
  // Whether a distribution's head outputs also hold its logits and means. Only learning needs that, so it is not saved.
  bool keeps_distribution = false;
  // In a job with several agents: the name of its group, and those of the agents that it plays, in the order of their
  // ids.
  std::string group;
  std::vector<std::string> agents;

  // With no layers but the inputs. Labels are always unseen.
  static PolicyDescription with_inputs(const Spaces& spaces, const NetworkInputs& inputs = {});

  NetworkInputs inputs() const { return {unseen, images, privileged}; }
  bool is_seen(const ObservationEntry& entry) const;
  bool is_privileged(const ObservationEntry& entry) const;
  bool depends_on_privileged(Index layer) const;
  // The columns of the vector input that hold these entries, or with `listed` false all the others.
  std::vector<Range> vector_columns(const std::vector<std::string>& names, bool listed) const;
  const ImageInput* image_of(const ObservationEntry& entry) const;  // null for other entries
  bool is_grid(const ObservationEntry& entry) const;
  bool is_vector(const ObservationEntry& entry) const;
  Index vector_width() const;
  Index vector_input() const;  // -1 for none
  Index action_outputs() const;
  bool is_deterministic() const { return head_kind == HeadKind::kDeterministic; }
  bool is_squashed_gaussian() const { return head_kind == HeadKind::kSquashedGaussian; }
  // Whether its actions lie between -1 and 1, which stand for their bounds.
  bool has_bounded_actions() const { return is_deterministic() || is_squashed_gaussian(); }
  bool is_gaussian() const { return head_kind == HeadKind::kDistribution && spaces.continuous_width() > 0; }
  // Whether the network's continuous actions pass through action_range() on their way to the environment.
  bool maps_actions() const { return has_bounded_actions() || (scale_actions && is_gaussian()); }
  ActionRange action_range(const ActionSpec& head, Index column) const;

  std::string to_json() const;
  static PolicyDescription from_json(const std::string& text);
  bool operator==(const PolicyDescription&) const = default;
};

}  // namespace lockstep
