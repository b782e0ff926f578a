#include "checkpoint/initial_policy.hpp"

#include <fmt/ranges.h>

#include <algorithm>

#include "core/text.hpp"

namespace lockstep {
namespace {

constexpr const char* kSameNetwork = "use its network and env settings, which `lockstep inspect` shows";

// Where it has only one policy, every group starts from that.
PolicyFile open_initial(const Path& checkpoint, const std::string& group) try {
  PolicyFile first(checkpoint);
  if (first.groups().empty()) return first;
  if (group.empty()) first.require_one_policy("lockstep convert --group, into a .h5 file");
  return PolicyFile(first.path(), group);
} catch (const Error& error) {
  bad_input("network.init_from: {}", error.what());
}

// "critic/parameters/critic.0" for that layer's weight. A free parameter stands for itself.
std::string layer_of(const std::string& array) { return array.substr(0, array.rfind('.')); }

std::string array_name(const std::string& prefix, const Tensor& tensor) {
  return prefix + std::string(kParameterPrefix) + tensor.name;
}

void add_once(std::vector<std::string>& names, const std::string& name) {
  if (std::ranges::count(names, name) == 0) names.push_back(name);
}

std::string list_layers(const std::vector<std::string>& layers) {
  std::vector<std::string> names;
  names.reserve(layers.size());
  for (const std::string& layer : layers) names.push_back(printable(layer.substr(layer.rfind('/') + 1)));
  return fmt::format("{}", fmt::join(names, ", "));
}

}  // namespace

InitialPolicy::InitialPolicy(const Path& checkpoint, const PolicyDescription& description,
                             const ParameterLayout& layout, std::span<std::byte> staging)
    : file_(open_initial(checkpoint, description.group)), staging_(staging) {
  match("", layout, compare_layers(description));
  if (taken_.empty())
    refuse("it has none of this network's layers, " + list_layers(fresh_) + ", with the same shapes", kSameNetwork);
  if (const PolicyDescription& theirs = file_.header().description;
      theirs.is_gaussian() && description.is_gaussian() && theirs.scale_actions != description.scale_actions) {
    refuse(fmt::format("its policy {} actions", theirs.scale_actions ? "scales" : "does not scale"),
           fmt::format("set algorithm.scale_actions={}", theirs.scale_actions));
  }
  match_normalizer(description);
}

void InitialPolicy::refuse(const std::string& problem, const std::string& advice) const {
  bad_input("network.init_from: {}: {}; {}", file_.path().string(), problem, advice);
}

std::set<std::string> InitialPolicy::compare_layers(const PolicyDescription& description) const {
  const Graph& theirs = file_.header().description.graph;
  const Graph& ours = description.graph;
  std::set<std::string> different;
  for (Index layer = 0; layer < ours.size(); ++layer) {
    const LayerSpec& our = ours[layer];
    const auto their = std::ranges::find(theirs.layers(), our.name, &LayerSpec::name);
    if (their == theirs.layers().end()) continue;
    const bool is_hidden = theirs.is_hidden(their - theirs.layers().begin());
    // Nothing that such a network has learned would carry over.
    if (is_hidden && ours.is_hidden(layer) && their->kind == our.kind && their->activation != our.activation) {
      refuse(fmt::format("its layer {} has the activation {}, not {}", printable(our.name),
                         activation_name(their->activation), activation_name(our.activation)),
             kSameNetwork);
    }
    if (is_hidden != ours.is_hidden(layer) || their->activation != our.activation || their->stride != our.stride ||
        their->padding != our.padding) {
      different.insert(std::string(kParameterPrefix) + our.name);
    }
  }
  return different;
}

void InitialPolicy::match(const std::string& prefix, const ParameterLayout& layout) { match(prefix, layout, {}); }

void InitialPolicy::match(const std::string& prefix, const ParameterLayout& layout,
                          const std::set<std::string>& different) {
  std::set<std::string> unmatched = different;
  for (const Tensor& tensor : layout.tensors()) {
    const StoredArray* stored = file_.find(array_name(prefix, tensor));
    if (stored == nullptr || stored->shape != tensor.shape) unmatched.insert(layer_of(array_name(prefix, tensor)));
  }
  for (const Tensor& tensor : layout.tensors()) {
    const std::string layer = layer_of(array_name(prefix, tensor));
    add_once(unmatched.contains(layer) ? fresh_ : taken_, layer);
  }
}

void InitialPolicy::match_normalizer(const PolicyDescription& description) {
  if (description.vector_width() == 0) return;
  const PolicyDescription& theirs = file_.header().description;
  if (theirs.vector_width() != description.vector_width()) {
    if (description.normalize_observations) fresh_.emplace_back("the observation normaliser");
    return;
  }
  if (theirs.normalize_observations != description.normalize_observations) {
    refuse(
        fmt::format("its policy {} observations", theirs.normalize_observations ? "normalises" : "does not normalise"),
        fmt::format("set algorithm.normalize_observations={}", theirs.normalize_observations));
  }
  has_moments_ = description.normalize_observations;
  if (has_moments_) taken_.emplace_back("the observation normaliser");
}

std::string InitialPolicy::describe() const {
  std::vector<std::string> left;
  for (const StoredArray& array : file_.contents()) {
    if (!array.name.starts_with(file_.prefix()) || array.name.find(kParameterPrefix) == std::string::npos) continue;
    const std::string layer = layer_of(array.name.substr(file_.prefix().size()));
    if (std::ranges::count(taken_, layer) == 0) add_once(left, layer);
  }
  std::string text = fmt::format("Taken from {}: {}.", file_.path().string(), list_layers(taken_));
  if (!fresh_.empty())
    text += fmt::format("\nStarted afresh, since it has nothing that matches: {}.", list_layers(fresh_));
  if (!left.empty()) text += fmt::format("\nLeft unused in it: {}.", list_layers(left));
  return text;
}

bool InitialPolicy::has(const std::string& prefix, const Tensor& tensor) const {
  return std::ranges::count(taken_, layer_of(array_name(prefix, tensor))) > 0;
}

void InitialPolicy::read(const std::string& prefix, const Tensor& tensor, std::span<float> values) const {
  file_.read({array_name(prefix, tensor), DType::kFloat32, tensor.shape}, staging_, std::as_writable_bytes(values));
}

void InitialPolicy::read_moment(const char* name, std::span<double> values) const {
  file_.read({std::string(kObservationMomentPrefix) + name, DType::kFloat64, {std::ssize(values)}}, staging_,
             std::as_writable_bytes(values));
}

// They are absorbed as samples: one at the mean, which leaves the mean exact, and then the rest with the whole spread.
void adopt_moments(RunningMoments& moments, const Group& world, const InitialPolicy* source) {
  const std::span<double> sums = moments.pending().first(moments.width());
  const std::span<double> squares = moments.pending().subspan(moments.width(), moments.width());
  const auto fetch = [&](const char* name, std::span<double> values) {
    world.run_or_fail_all([&] {
      if (source != nullptr && source->has_moments()) source->read_moment(name, values);
    });
    world.broadcast(values);
  };
  double count = 0;
  fetch("count", {&count, 1});
  if (count < 1) return;

  fetch("mean", sums);
  std::ranges::transform(sums, squares.begin(), [](double mean) { return mean * mean; });
  moments.pending().back() = 1;
  moments.update();

  fetch("variance", squares);
  for (double& square : squares) square *= count;
  moments.pending().back() = count - 1;
  moments.update();
}

}  // namespace lockstep
