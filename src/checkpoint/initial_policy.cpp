#include "checkpoint/initial_policy.hpp"

#include <algorithm>

#include "core/text.hpp"

namespace lockstep {
namespace {

constexpr const char* kSameNetwork = "use its network and env settings, which `lockstep inspect` shows";

PolicyFile open_initial(const Path& checkpoint) try { return PolicyFile(checkpoint); } catch (const Error& error) {
  bad_input("network.init_from: {}", error.what());
}

// Without what only the first weights and the backward pass depend on.
LayerSpec forward_part(LayerSpec layer) {
  layer.gain = 1;
  layer.takes_gradient = false;
  return layer;
}

}  // namespace

InitialPolicy::InitialPolicy(const Path& checkpoint, const PolicyDescription& description,
                             const ParameterLayout& layout, std::span<std::byte> staging)
    : file_(open_initial(checkpoint)), staging_(staging) {
  require_same_tensors(layout);
  require_same_layers(description);
  if (const PolicyDescription& theirs = file_.header().description;
      theirs.is_gaussian() && description.is_gaussian() && theirs.scale_actions != description.scale_actions) {
    refuse(fmt::format("its policy {} actions", theirs.scale_actions ? "scales" : "does not scale"),
           fmt::format("set algorithm.scale_actions={}", theirs.scale_actions));
  }
  const bool normalized = file_.header().description.normalize_observations;
  if (description.vector_width() > 0 && normalized != description.normalize_observations) {
    refuse(fmt::format("its policy {} observations", normalized ? "normalises" : "does not normalise"),
           fmt::format("set algorithm.normalize_observations={}", normalized));
  }
}

void InitialPolicy::refuse(const std::string& problem, const std::string& advice) const {
  bad_input("network.init_from: {}: {}; {}", file_.path().string(), problem, advice);
}

void InitialPolicy::require_shape(const std::string& name, const Shape& shape, const char* advice) const {
  const StoredArray* stored = file_.find(name);
  if (stored == nullptr) refuse(fmt::format("it has no {}, of shape {}", name, format_shape(shape)), advice);
  if (stored->shape == shape) return;
  refuse(fmt::format("{} has shape {} where {} is needed", name, format_shape(stored->shape), format_shape(shape)),
         advice);
}

void InitialPolicy::require_same_tensors(const ParameterLayout& layout) const {
  for (const Tensor& tensor : layout.tensors())
    require_shape(std::string(kParameterPrefix) + tensor.name, tensor.shape, kSameNetwork);
  for (const PolicyArray& array : file_.header().arrays) {
    if (!array.name.starts_with(kParameterPrefix)) continue;
    if (std::ranges::count(layout.tensors(), array.name.substr(kParameterPrefix.size()), &Tensor::name) > 0) continue;
    refuse(
        fmt::format("this network has no place for {}, of shape {}", printable(array.name), format_shape(array.shape)),
        kSameNetwork);
  }
}

// Tensors of the same shapes may still serve another function.
void InitialPolicy::require_same_layers(const PolicyDescription& description) const {
  const std::vector<LayerSpec>& theirs = file_.header().description.graph.layers();
  const std::vector<LayerSpec>& ours = description.graph.layers();
  const auto [their, our] = std::ranges::mismatch(theirs, ours, {}, forward_part, forward_part);
  if (their == theirs.end() || our == ours.end()) return;
  if (their->activation == our->activation)
    refuse(fmt::format("its layer {} has other inputs or strides", printable(their->name)), kSameNetwork);
  refuse(fmt::format("its layer {} has the activation {}, not {}", printable(their->name),
                     activation_name(their->activation), activation_name(our->activation)),
         kSameNetwork);
}

bool InitialPolicy::has_network(const std::string& prefix) const {
  const std::string parameters = prefix + std::string(kParameterPrefix);
  return std::ranges::any_of(file_.contents(),
                             [&](const StoredArray& array) { return array.name.starts_with(parameters); });
}

void InitialPolicy::read(const std::string& prefix, const Tensor& tensor, std::span<float> values) const {
  const std::string name = prefix + std::string(kParameterPrefix) + tensor.name;
  if (!prefix.empty())
    require_shape(name, tensor.shape, "use its critic's settings, or leave the critic out with `lockstep convert`");
  file_.read({name, DType::kFloat32, tensor.shape}, staging_, std::as_writable_bytes(values));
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
      if (source != nullptr) source->read_moment(name, values);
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
