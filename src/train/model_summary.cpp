#include "train/model_summary.hpp"

#include <fmt/ranges.h>

#include <algorithm>

#include "core/text.hpp"
#include "core/units.hpp"
#include "train/components.hpp"

namespace lockstep {
namespace {

std::string describe_use(const PolicyDescription& policy, const ObservationEntry& entry) {
  if (entry.label_classes > 0) return "labels, which the policy does not see";
  if (!policy.is_seen(entry)) return "ignored";
  if (is_planes(entry)) return fmt::format("feature planes, as {}", counted(std::ssize(channels_of(entry)), "channel"));
  if (const ImageInput* image = policy.image_of(entry)) {
    const ImageLayout layout = image_layout(entry.shape, image->channels_first);
    const char* order = image->channels_first ? " (channels first)" : " (channels last)";
    return fmt::format("an image of {} x {} with {}{}, divided by {:g}", layout.height, layout.width,
                       counted(layout.channels, "channel"), entry.shape.size() > 2 ? order : "", image->pixel_max);
  }
  return fmt::format("a vector of {}{}, {}", counted(element_count(entry.shape), "number"),
                     entry.one_hot.sizes.empty() ? "" : " (one-hot)",
                     policy.normalize_observations ? "normalised" : "not normalised");
}

std::string describe_bounds(const std::vector<float>& low, const std::vector<float>& high) {
  const auto is_uniform = [](const std::vector<float>& all) { return std::ranges::min(all) == std::ranges::max(all); };
  return fmt::format("{}[{:g}, {:g}]", is_uniform(low) && is_uniform(high) ? "" : "bounds of their own within ",
                     std::ranges::min(low), std::ranges::max(high));
}

std::string describe_head(const PolicyDescription& policy, const ActionSpec& head) {
  if (head.kind == ActionSpec::Kind::kDiscrete)
    return fmt::format("one of {}{}", counted(head.size, "option"), head.masked ? ", masked" : "");
  const std::string numbers = counted(head.size, "number");
  const auto scaled_to = [&](const std::string& bounds) {
    return bounds == "[-1, 1]" ? numbers + " in [-1, 1]" : numbers + ", scaled from [-1, 1] to " + bounds;
  };
  if (!head.decoding.low.empty()) return scaled_to(describe_bounds(head.decoding.low, head.decoding.high));
  Index bounded = 0;
  for (Index i = 0; i < head.size; ++i) bounded += std::isfinite(head.low[i]) && std::isfinite(head.high[i]) ? 1 : 0;
  const std::string bounds = describe_bounds(head.low, head.high);
  if (bounded == 0 || !policy.maps_actions()) return fmt::format("{} in {}, not scaled", numbers, bounds);
  return scaled_to(bounds) + (bounded < head.size ? " where finite" : "");
}

// Consecutive heads that are alike share a line, since a MultiBinary has one for each bit.
std::vector<std::string> describe_heads(const PolicyDescription& policy) {
  const std::vector<ActionSpec>& heads = policy.spaces.actions;
  std::vector<std::string> lines;
  for (std::size_t first = 0; first < heads.size();) {
    const std::string text = describe_head(policy, heads[first]);
    std::size_t last = first;
    while (last + 1 < heads.size() && describe_head(policy, heads[last + 1]) == text) ++last;
    lines.push_back(first == last ? fmt::format("Action {}: {}", printable(heads[first].name), text)
                                  : fmt::format("Actions {} to {}: each {}", printable(heads[first].name),
                                                printable(heads[last].name), text));
    first = last + 1;
  }
  return lines;
}

std::string describe_layer(const LayerSpec& layer) {
  std::string text = fmt::format("linear {}", layer.width);
  if (layer.kind == LayerKind::kNorm) text = "layer norm";
  if (layer.kind == LayerKind::kLstm) text = fmt::format("LSTM {}", layer.width);
  if (layer.kind == LayerKind::kConvolution)
    text = fmt::format("conv {} ({}x{}, stride {})", layer.width, layer.kernel, layer.kernel, layer.stride);
  return layer.activation == Activation::kNone ? text : text + " " + activation_name(layer.activation);
}

// A line for each module, such as `policy` for policy.0 and policy.2.
void describe_modules(const Graph& graph, std::vector<std::string>& lines) {
  std::string current;
  for (const LayerSpec& layer : graph.layers()) {
    if (layer.kind == LayerKind::kActivation) lines.back() += " " + activation_name(layer.activation);
    if (!layer.has_parameters()) continue;
    const std::string name = layer.name.substr(0, layer.name.rfind('.'));
    if (std::exchange(current, name) == name) {
      lines.back() += ", " + describe_layer(layer);
    } else {
      lines.push_back(fmt::format("  {}: {}", printable(name), describe_layer(layer)));
    }
  }
}

void describe_spaces(const PolicyDescription& policy, const NetworkInputs& inputs, std::vector<std::string>& lines) {
  Index others = 0;
  for (const ObservationEntry& entry : policy.spaces.observations) {
    if (is_within(entry.name, std::string(kOthersEntry)) && policy.is_privileged(entry)) {
      others += element_count(entry.shape);
      continue;
    }
    const bool is_policy_only = std::ranges::count(inputs.policy_only, entry.name) > 0;
    lines.push_back(fmt::format("Observation {}, {}{}: {}{}{}", printable(entry.name), dtype_name(entry.type),
                                format_shape(entry.shape), describe_use(policy, entry),
                                policy.is_privileged(entry) ? ", for the critic only" : "",
                                is_policy_only ? ", for the policy only" : ""));
  }
  if (others > 0) {
    lines.push_back(
        fmt::format("Observation {}: {} of what the others see, for the critic only, since there is no global state",
                    kOthersEntry, counted(others, "number")));
  }
  std::ranges::copy(describe_heads(policy), std::back_inserter(lines));
}

void describe_networks(const Learner& learner, std::vector<std::string>& lines) {
  Index parameters = 0;
  for (const TrainState& state : learner.networks()) {
    for (const Tensor& tensor : state.network.layout().tensors()) parameters += tensor.size();
  }
  lines.push_back(fmt::format("Network: {} parameters", format_count(parameters)));
  for (const TrainState& state : learner.networks()) describe_modules(state.network.graph(), lines);
}

}  // namespace

std::string summarize_model(const Settings& settings) {
  MemoryLayout declared;
  const Components parts(MemoryScope(declared), settings, {0, 1, {1}});
  const AgentSettings& agents = settings.agents;
  std::vector<std::string> lines;
  for (std::size_t number = 0; number < parts.groups.size(); ++number) {
    const bool is_group = !agents.groups.empty();
    if (is_group) lines.push_back(agents.describe(agents.groups[number]));
    const std::string prefix = is_group ? agents.entry_prefix(agents.groups[number]) : "";
    describe_spaces(parts.groups[number].policy.description(),
                    inputs_within(settings.algorithm->network().inputs, prefix), lines);
    if (!is_group) std::ranges::copy(settings.env_spec->notes(), std::back_inserter(lines));
    describe_networks(*parts.groups[number].learner, lines);
  }
  if (!agents.groups.empty()) std::ranges::copy(settings.env_spec->notes(), std::back_inserter(lines));
  if (agents.self_play.pool > 0) lines.push_back(agents.describe_self_play());
  if (const std::string schedule = settings.algorithm->describe_iteration(settings.slots); !schedule.empty())
    lines.push_back(schedule);
  return fmt::format("{}\n", fmt::join(lines, "\n"));
}

}  // namespace lockstep
