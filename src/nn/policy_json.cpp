#include <algorithm>
#include <array>
#include <limits>
#include <nlohmann/json.hpp>

#include "core/error.hpp"
#include "core/text.hpp"
#include "nn/policy_description.hpp"

namespace lockstep {
namespace {

using OrderedJson = nlohmann::ordered_json;
// For reading. The ordered kind copies values as it grows, which deep nesting turns into a stack overflow.
using Json = nlohmann::json;

constexpr Index kMaxSavedLayers = 4096;

constexpr std::array<std::string_view, 9> kKindNames = {"input",      "dense", "convolution", "join",  "stack",
                                                        "layer_norm", "lstm",  "activation",  "select"};

constexpr std::array<std::string_view, 4> kHeadNames = {"distribution", "deterministic", "q_values",
                                                        "squashed_gaussian"};

// Earlier releases wrote only `deterministic`. Their Q values read as logits, whose best action is the same.
HeadKind read_head_kind(const Json& json) {
  if (json.at("deterministic").get<bool>()) return HeadKind::kDeterministic;
  const std::string name = json.value("head", "distribution");
  const auto* kind = std::ranges::find(kHeadNames, name);
  if (kind == kHeadNames.end()) bad_input("this release has no {} head", printable(name));
  return static_cast<HeadKind>(kind - kHeadNames.begin());
}

// JSON has no infinity; an open bound is written as null.
std::vector<float> read_bounds(const Json& values, float open) {
  std::vector<float> bounds;
  for (const Json& value : values) bounds.push_back(value.is_null() ? open : value.get<float>());
  return bounds;
}

Index read_size(const Json& value, Index minimum = 1) {
  const auto size = value.get<Index>();
  if (size < minimum || size > std::numeric_limits<std::int32_t>::max()) bad_input("the policy has a size of {}", size);
  return size;
}

Index find_layer(const Graph& graph, const Json& name) {
  const auto layer = std::ranges::find(graph.layers(), name.get<std::string>(), &LayerSpec::name);
  if (layer == graph.layers().end()) bad_input("the policy has no layer {}", printable(name.dump()));
  return layer - graph.layers().begin();
}

OrderedJson write_layer(const Graph& graph, const LayerSpec& layer) {
  OrderedJson json = {
      {"name", layer.name}, {"kind", kKindNames.at(static_cast<std::size_t>(layer.kind))}, {"width", layer.width}};
  for (const Index input : layer.inputs) json["inputs"].push_back(graph[input].name);
  if (layer.has_parameters()) json.update({{"activation", activation_name(layer.activation)}, {"gain", layer.gain}});
  if (layer.kind == LayerKind::kConvolution)
    json.update({{"kernel", layer.kernel}, {"stride", layer.stride}, {"padding", layer.padding}});
  if (layer.kind == LayerKind::kActivation) json["activation"] = activation_name(layer.activation);
  for (const Range part : layer.columns) json["columns"].push_back({part.first, part.count});
  return json;
}

// The input layers follow from the spaces.
void read_layer(const Json& json, Graph& graph) {
  const auto* kind = std::ranges::find(kKindNames, json.at("kind").get<std::string>());
  if (kind == kKindNames.end()) bad_input("this release has no {} layer", printable(json.at("kind").dump()));
  LayerSpec layer{.name = json.at("name"),
                  .kind = static_cast<LayerKind>(kind - kKindNames.begin()),
                  .width = read_size(json.at("width"))};
  if (layer.kind == LayerKind::kInput) return;
  if (graph.size() >= kMaxSavedLayers || std::ssize(json.at("inputs")) > kMaxSavedLayers)
    bad_input("the policy has more than {} layers", kMaxSavedLayers);
  if (std::ranges::count(graph.layers(), layer.name, &LayerSpec::name) > 0)
    bad_input("the policy has two layers called {}", printable(layer.name));
  for (const Json& input : json.at("inputs")) layer.inputs.push_back(find_layer(graph, input));
  if (layer.has_parameters()) {
    layer.activation = parse_activation(json.at("activation"));
    layer.gain = json.at("gain");
  }
  if (layer.kind == LayerKind::kConvolution) {
    layer.kernel = read_size(json.at("kernel"));
    layer.stride = read_size(json.at("stride"));
    layer.padding = read_size(json.at("padding"), 0);
  }
  if (layer.kind == LayerKind::kActivation) layer.activation = parse_activation(json.at("activation"));
  if (layer.kind == LayerKind::kSelect) {
    for (const Json& part : json.at("columns"))
      layer.columns.push_back({read_size(part.at(0), 0), read_size(part.at(1))});
  }
  graph.add(layer);
}

Spaces read_spaces(const Json& json) {
  constexpr float kInfinity = std::numeric_limits<float>::infinity();
  Spaces spaces;
  spaces.players = read_size(json.at("players"));
  for (const Json& entry : json.at("observations")) {
    spaces.observations.push_back({entry.at("name"), parse_dtype(entry.at("type").get<std::string>()),
                                   entry.at("shape"), entry.at("plane_classes"),
                                   read_size(entry.at("label_classes"), 0)});
    for (const Json& classes : entry.at("plane_classes")) read_size(classes, 0);
    if (const auto given = entry.find("one_hot"); given != entry.end())
      spaces.observations.back().one_hot = {given->at("shape"), given->at("starts"), given->at("sizes")};
  }
  for (const Json& head : json.at("actions")) {
    const bool discrete = head.at("kind") == "discrete";
    spaces.actions.push_back({head.at("name"), discrete ? ActionSpec::Kind::kDiscrete : ActionSpec::Kind::kContinuous,
                              read_size(head.at("size")), head.at("masked"), read_bounds(head.at("low"), -kInfinity),
                              read_bounds(head.at("high"), kInfinity), head.at("used_by"), head.at("grid")});
    const Json& decoding = head.at("delivery");
    spaces.actions.back().decoding = {decoding.at("first_option"), decoding.at("low"), decoding.at("high"),
                                      decoding.at("rounded")};
    spaces.actions.back().structure = head.value("structure", "");
  }
  spaces.check();
  return spaces;
}

std::map<std::string, ImageInput> read_images(const Json& json, const Spaces& spaces) {
  std::map<std::string, ImageInput> images;
  const auto listed = json.find("images");
  for (const ObservationEntry& entry : spaces.observations) {
    if (is_planes(entry)) continue;
    if (listed == json.end()) {
      // The first release took all bytes in three dimensions for an image, whose channels were the shorter end.
      if (entry.type == DType::kUInt8 && entry.shape.size() == 3)
        images[entry.name] = {entry.shape.front() <= entry.shape.back()};
    } else if (const auto image = listed->find(entry.name); image != listed->end()) {
      images[entry.name] = {image->at("channels_first"), image->at("pixel_max")};
      if (entry.shape.size() < 2 || entry.shape.size() > 4 || !(images[entry.name].pixel_max > 0))
        bad_input("the policy takes {} for an image, which it cannot be", printable(entry.name));
    }
  }
  return images;
}

void check_outputs(const PolicyDescription& description) {
  const LayerSpec& actions = description.graph[description.action_layer];
  const auto is_continuous = [](const ActionSpec& head) { return head.kind == ActionSpec::Kind::kContinuous; };
  if (actions.size() != description.action_outputs() || actions.positions() != 1 ||
      (description.has_bounded_actions() && !std::ranges::all_of(description.spaces.actions, is_continuous))) {
    bad_input("the policy's action layer does not match its actions");
  }
  const Spaces& spaces = description.spaces;
  if (description.head_kind == HeadKind::kQValues && (spaces.actions.size() != 1 || spaces.continuous_width() > 0))
    bad_input("the policy has Q values, and not one discrete action");
  if (description.value_layer >= 0 && description.graph[description.value_layer].size() != 1)
    bad_input("the policy's value layer does not give one number");
  if (description.depends_on_privileged(description.action_layer))
    bad_input("the policy's actions depend on a privileged entry");
}

}  // namespace

std::string PolicyDescription::to_json() const {
  OrderedJson json;
  for (const ObservationEntry& entry : spaces.observations) {
    json["observations"].push_back({{"name", entry.name},
                                    {"type", dtype_name(entry.type)},
                                    {"shape", entry.shape},
                                    {"plane_classes", entry.plane_classes},
                                    {"label_classes", entry.label_classes}});
    if (const OneHot& given = entry.one_hot; !given.sizes.empty())
      json["observations"].back()["one_hot"] = {
          {"shape", given.shape}, {"starts", given.starts}, {"sizes", given.sizes}};
  }
  for (const ActionSpec& head : spaces.actions) {
    json["actions"].push_back({{"name", head.name},
                               {"kind", head.kind == ActionSpec::Kind::kDiscrete ? "discrete" : "continuous"},
                               {"size", head.size},
                               {"masked", head.masked},
                               {"low", head.low},
                               {"high", head.high},
                               {"used_by", head.used_by},
                               {"grid", head.grid},
                               {"delivery",
                                {{"first_option", head.decoding.first_option},
                                 {"low", head.decoding.low},
                                 {"high", head.decoding.high},
                                 {"rounded", head.decoding.rounded}}}});
    if (!head.structure.empty()) json["actions"].back()["structure"] = head.structure;
  }
  json["players"] = spaces.players;
  if (!agents.empty()) json.update({{"group", group}, {"agents", agents}});
  json["unseen"] = unseen;
  if (!privileged.empty()) json["privileged"] = privileged;
  json["images"] = OrderedJson::object();
  for (const auto& [name, image] : images)
    json["images"][name] = {{"channels_first", image.channels_first}, {"pixel_max", image.pixel_max}};
  json["normalize_observations"] = normalize_observations;
  json["observation_clip"] = observation_clip;
  json["least_variance"] = min_variance;
  for (const LayerSpec& layer : graph.layers()) json["layers"].push_back(write_layer(graph, layer));
  json["action_layer"] = graph[action_layer].name;
  json["value_layer"] = value_layer < 0 ? OrderedJson() : OrderedJson(graph[value_layer].name);
  json["head"] = kHeadNames.at(static_cast<std::size_t>(head_kind));
  json["deterministic"] = is_deterministic();
  json["scale_actions"] = scale_actions;
  json["initial_log_std"] = initial_log_std;
  if (is_squashed_gaussian()) {
    json["log_std"] = {{"min", log_std_bounds.low}, {"max", log_std_bounds.high}, {"tanh", log_std_bounds.by_tanh}};
  }
  return json.dump(1);
}

PolicyDescription PolicyDescription::from_json(const std::string& text) try {
  const Json json = Json::parse(text);
  const Spaces spaces = read_spaces(json);
  PolicyDescription description = with_inputs(
      spaces, {json.at("unseen"), read_images(json, spaces), json.value("privileged", std::vector<std::string>())});
  description.normalize_observations = json.at("normalize_observations");
  description.group = json.value("group", "");
  description.agents = json.value("agents", std::vector<std::string>());
  description.observation_clip = json.at("observation_clip");
  description.min_variance = json.at("least_variance");
  description.head_kind = read_head_kind(json);
  description.scale_actions = json.value("scale_actions", false);
  description.initial_log_std = json.at("initial_log_std");
  if (description.is_squashed_gaussian()) {
    const Json& bounds = json.at("log_std");
    description.log_std_bounds = {bounds.at("min"), bounds.at("max"), bounds.at("tanh")};
  }
  Graph& graph = description.graph;
  for (const Json& layer : json.at("layers")) read_layer(layer, graph);
  description.action_layer = find_layer(graph, json.at("action_layer"));
  if (!json.at("value_layer").is_null()) description.value_layer = find_layer(graph, json.at("value_layer"));
  check_outputs(description);
  return description;
} catch (const Json::exception& error) {
  bad_input("the policy description is damaged: {}", printable(error.what()));
}

}  // namespace lockstep
