#include "nn/architectures.hpp"

#include <algorithm>
#include <numbers>

#include "core/error.hpp"

namespace lockstep {

TrunkBuilder::TrunkBuilder(const NetworkSettings& settings, PolicyDescription& description, std::string name,
                           double gain)
    : settings_(settings), description_(description), graph_(description.graph), name_(std::move(name)), gain_(gain) {}

std::string TrunkBuilder::next_name() const { return fmt::format("{}.{}", name_, modules_); }

// Feature planes are padded, so that every cell keeps features of its own.
Index TrunkBuilder::encode(Index input) {
  const std::string prefix = fmt::format("{}_{}", name_, graph_[input].name);
  const bool padded = graph_[input].name.starts_with("planes_");
  for (std::size_t i = 0; i < settings_.filters.size(); ++i) {
    input = graph_.add({.name = fmt::format("{}.{}", prefix, 2 * i),
                        .kind = LayerKind::kConvolution,
                        .inputs = {input},
                        .width = settings_.filters[i],
                        .activation = settings_.activation,
                        .gain = gain_,
                        .kernel = settings_.kernels[i],
                        .stride = settings_.strides[i],
                        .padding = padded ? settings_.kernels[i] / 2 : 0});
  }
  return input;
}

Index TrunkBuilder::join_inputs() {
  std::vector<Index> features;
  std::vector<Index> cells;
  const std::vector<ObservationEntry>& entries = description_.spaces.observations;
  Index input = 0;
  for (const ObservationEntry& entry : entries) {
    if (description_.is_grid(entry)) (is_planes(entry) ? cells : features).push_back(encode(input++));
  }
  if (description_.vector_width() > 0) (cells.empty() ? features : cells).push_back(input++);
  if (!cells.empty()) {
    cells_ = cells.size() == 1 ? cells.front() : graph_.add({name_ + "_cells", LayerKind::kStack, cells});
    features.push_back(cells_);
  }
  // A critic's actions.
  for (; input < graph_.size() && graph_[input].kind == LayerKind::kInput; ++input) features.push_back(input);
  if (features.size() == 1 && features.front() == description_.vector_input()) return features.front();
  return graph_.add({name_ + "_features", LayerKind::kJoin, features});
}

void TrunkBuilder::add_body(const std::vector<Index>& hidden) {
  last_ = join_inputs();
  for (const Index width : hidden) {
    const bool squashed = settings_.layer_norm == LayerNorm::kFirst && modules_ == 0;
    const bool normalized = squashed || settings_.layer_norm == LayerNorm::kAll;
    last_ = graph_.add_dense(next_name(), last_, width, normalized ? Activation::kNone : settings_.activation, gain_);
    if (normalized) {
      ++modules_;
      last_ = graph_.add({.name = next_name(),
                          .kind = LayerKind::kNorm,
                          .inputs = {last_},
                          .activation = squashed ? Activation::kTanh : settings_.activation});
    }
    modules_ += 2;
  }
  for (std::size_t i = 0; i < settings_.lstm.size(); ++i) {
    last_ = graph_.add({fmt::format("{}_lstm.{}", name_, i), LayerKind::kLstm, {last_}, settings_.lstm[i]});
  }
}

Index TrunkBuilder::add_output(Index width, double gain, Activation activation, const std::string& name) {
  return graph_.add_dense(name.empty() ? next_name() : name + ".0", last_, width, activation, gain);
}

Index TrunkBuilder::add_actions(double gain, const std::string& name) {
  const std::vector<ActionSpec>& heads = description_.spaces.actions;
  if (std::ranges::all_of(heads, &std::string::empty, &ActionSpec::grid)) {
    return add_output(description_.action_outputs(), gain, Activation::kNone, name);
  }
  std::vector<Index> outputs;
  for (const ActionSpec& head : heads) {
    const std::string own = "policy_" + head.name;
    if (head.grid.empty()) {
      outputs.push_back(add_output(head.size, gain, Activation::kNone, own));
      continue;
    }
    if (graph_[cells_].positions() != head.size) {
      bad_input("the convolutions turn the {} cells of {} into {}", head.size, head.grid, graph_[cells_].positions());
    }
    outputs.push_back(graph_.add(
        {.name = own + ".0", .kind = LayerKind::kConvolution, .inputs = {cells_}, .width = 1, .gain = gain}));
  }
  return graph_.add({"actions", LayerKind::kJoin, outputs});
}

PolicyDescription actor_critic(const NetworkSettings& settings, const Spaces& spaces) {
  constexpr double kPolicyGain = 0.01;
  PolicyDescription description = PolicyDescription::with_inputs(spaces, settings.inputs);
  const auto trunk = [&](const char* name) {
    TrunkBuilder builder(settings, description, name, std::numbers::sqrt2);
    builder.add_body(settings.hidden);
    return builder;
  };
  if (settings.shared) {
    TrunkBuilder both = trunk("trunk");
    description.action_layer = both.add_actions(kPolicyGain, "policy");
    description.value_layer = both.add_output(1, 1, Activation::kNone, "value");
  } else {
    description.action_layer = trunk("policy").add_actions(kPolicyGain);
    description.value_layer = trunk("value").add_output(1, 1);
  }
  return description;
}

}  // namespace lockstep
