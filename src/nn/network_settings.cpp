#include "nn/network_settings.hpp"

#include <algorithm>

#include "core/error.hpp"
#include "nn/architectures.hpp"

namespace lockstep {
namespace {

constexpr Index kMaxLayers = 64;

std::vector<Index> read_layers(ConfigReader& config, const std::string& key, const std::vector<Index>& fallback,
                               Index maximum) {
  std::vector<Index> values = config.integers(key, fallback, {1, maximum});
  if (std::ssize(values) > kMaxLayers)
    config.complain(key, fmt::format("has {} layers; the most is {}", values.size(), kMaxLayers));
  return values;
}

struct ConvolutionDefaults {
  std::vector<Index> kernels;
  std::vector<Index> strides;
};

// The Nature network needs sides of 36, so smaller images get smaller kernels.
ConvolutionDefaults image_defaults(const Spaces* spaces, const NetworkInputs& inputs) {
  Index side = 36;
  for (const auto& [name, image] : inputs.images) {
    const ImageLayout layout = image_layout(spaces->observations[spaces->find_entry(name)].shape, image.channels_first);
    side = std::min({side, layout.height, layout.width});
  }
  if (side >= 36) return {{8, 4, 3}, {4, 2, 1}};
  if (side >= 16) return {{4, 3, 3}, {2, 1, 1}};
  return {std::vector<Index>(3, std::min<Index>((side + 2) / 3, 3)), {1, 1, 1}};
}

// The defaults are the network of Mnih et al., 2015 or, for feature planes, FullyConv of Vinyals et al., 2017.
void read_convolutions(ConfigReader& config, const Spaces* spaces, bool planes, NetworkSettings& settings) {
  using List = std::vector<Index>;
  settings.filters = read_layers(config, "network.filters", planes ? List{16, 32} : List{32, 64, 64}, 1 << 16);
  const auto unless_none = [&](const List& list) { return settings.filters.empty() ? List() : list; };
  const ConvolutionDefaults images = image_defaults(spaces, settings.inputs);
  settings.kernels = read_layers(config, "network.kernels", unless_none(planes ? List{5, 3} : images.kernels), 1 << 10);
  settings.strides = read_layers(config, "network.strides",
                                 unless_none(planes ? List(settings.filters.size(), 1) : images.strides), 1 << 10);
  if (settings.kernels.size() != settings.filters.size() || settings.strides.size() != settings.filters.size()) {
    config.complain("network.filters",
                    "needs as many network.kernels and network.strides, one of each for every convolution");
  }
  if (spaces == nullptr || config.has_problems()) return;
  try {
    actor_critic(settings, *spaces);
  } catch (const Error& error) {
    if (error.code() != ExitCode::kBadInput) return;  // a matter for the memory plan
    config.complain("network.kernels",
                    fmt::format("{}; use {}, or network.filters=[] for none", error.what(),
                                planes ? "odd kernels and strides of 1" : "smaller kernels and strides"));
  }
}

LayerNorm read_layer_norm(ConfigReader& config, LayerNorm fallback) {
  const std::vector<std::string> names = {"none", "first", "all"};
  const std::string name = config.choice("network.layer_norm", names.at(static_cast<std::size_t>(fallback)), names);
  return static_cast<LayerNorm>(std::ranges::find(names, name) - names.begin());
}

Path read_init_from(ConfigReader& config) {
  const std::string key = "network.init_from";
  const Value* written = config.peek(key);
  if (written != nullptr && written->kind != Value::Kind::kNull) return config.text(key);
  config.optional_integer(key, "null", {});  // any optional reading records the key as null
  return {};
}

}  // namespace

NetworkSettings read_network(ConfigReader& config, const Observed* observed, NetworkKeys keys,
                             NetworkSettings defaults) {
  constexpr Index kWidest = 1 << 24;
  const Spaces* spaces = observed != nullptr ? &observed->spaces : nullptr;
  NetworkSettings settings;
  settings.inputs = read_inputs(config, observed);
  const auto has_planes = [&](const ObservationEntry& entry) {
    return is_planes(entry) && std::ranges::count(settings.inputs.unseen, entry.name) == 0;
  };
  const bool planes = spaces != nullptr && std::ranges::any_of(spaces->observations, has_planes);
  const bool grids = planes || !settings.inputs.images.empty();
  if (grids && keys.shared) {
    defaults.hidden = {planes ? 256 : 512};
    defaults.activation = Activation::kRelu;
  }

  settings.hidden = read_layers(config, "network.hidden", defaults.hidden, kWidest);
  settings.activation = parse_activation(config.choice("network.activation", activation_name(defaults.activation),
                                                       {activation_names().begin() + 1, activation_names().end()}));
  settings.layer_norm = read_layer_norm(config, defaults.layer_norm);
  if (keys.critic_hidden) {
    settings.critic_hidden =
        read_layers(config, "network.critic_hidden",
                    defaults.critic_hidden.empty() ? settings.hidden : defaults.critic_hidden, kWidest);
  } else {
    config.inapplicable("network.critic_hidden",
                        "applies to algorithms with a Q critic, such as her and d4pg; remove it");
  }
  if (keys.lstm) {
    settings.lstm = read_layers(config, "network.lstm", defaults.lstm, kWidest);
  } else {
    config.inapplicable("network.lstm",
                        "does not apply to an algorithm that learns from single transitions; remove it");
  }
  if (keys.shared) {
    settings.shared = config.flag("network.shared", grids);
  } else {
    config.inapplicable("network.shared", "applies to ppo and a2c; remove it");
  }
  if (grids || spaces == nullptr) {
    read_convolutions(config, spaces, planes, settings);
  } else {
    for (const char* key : {"network.filters", "network.kernels", "network.strides"}) {
      const Value* given = config.peek(key);
      if (given != nullptr && given->kind == Value::Kind::kList && given->items.empty()) {
        config.integers(key, {}, {});
      } else {
        config.inapplicable(key, "applies to images, and no entry is taken as one; network.inputs can say that one is");
      }
    }
  }
  config.fix_on_resume("network");
  settings.init_from = read_init_from(config);
  return settings;
}

}  // namespace lockstep
