#include "nn/input_settings.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <map>

#include "core/text.hpp"

namespace lockstep {
namespace {

constexpr const char* kKey = "network.inputs";
// Boards and symbolic grids, such as MiniGrid's of up to 25 x 25, have shorter sides.
constexpr Index kMinPictureSide = 32;

enum class Channels { kNowhere, kFirst, kLast, kEitherEnd };

// Where the channels can be, if height and width are at least `min_side`. A fourth dimension in front counts frames.
Channels find_channels(const Shape& shape, Index min_side) {
  if (shape.size() == 2) return std::ranges::min(shape) >= min_side ? Channels::kFirst : Channels::kNowhere;
  if (shape.size() != 3 && shape.size() != 4) return Channels::kNowhere;
  const Index front = shape[shape.size() - 3];
  const Index middle = shape[shape.size() - 2];
  const Index back = shape.back();
  const bool first = std::min(middle, back) >= min_side;
  const bool last = std::min(front, middle) >= min_side;
  if (first != last) return first ? Channels::kFirst : Channels::kLast;
  if (!first) return Channels::kNowhere;
  if ((middle == back) != (front == middle)) return middle == back ? Channels::kFirst : Channels::kLast;
  if (2 * front <= std::min(middle, back)) return Channels::kFirst;
  return 2 * back <= std::min(front, middle) ? Channels::kLast : Channels::kEitherEnd;
}

// A config with filters for a small grid has always had the shorter end taken as its channels, and must keep working.
const char* choice_for_grid(const Shape& shape) {
  if (find_channels(shape, 1) != Channels::kEitherEnd) return "image";
  return shape[shape.size() - 3] <= shape.back() ? "image_channels_first" : "image_channels_last";
}

bool is_picture(const ObservationEntry& entry, const std::optional<Interval>& range) {
  if (is_planes(entry) || find_channels(entry.shape, kMinPictureSide) == Channels::kNowhere) return false;
  if (entry.type == DType::kUInt8) return !range || (range->low == 0 && range->high == 255);
  // Frames that a wrapper has scaled. A table of numbers is seldom square.
  const bool is_real = entry.type == DType::kFloat32 || entry.type == DType::kFloat64;
  return is_real && range && range->low == 0 && (range->high == 1 || range->high == 255) &&
         (entry.shape.size() > 2 || entry.shape.front() == entry.shape.back());
}

float pixel_max_of(const ObservationEntry& entry, const std::optional<Interval>& range) {
  const double largest = range ? std::max(std::abs(range->low), std::abs(range->high)) : INFINITY;
  if (largest > 0 && largest < Interval::kHuge) return static_cast<float>(largest);
  return entry.type == DType::kUInt8 ? 255 : 1;
}

// Entries of nested spaces have dots in their names, which an override turns into nested mappings.
void flatten_choices(const Value& mapping, const std::string& prefix, std::map<std::string, std::string>& choices) {
  for (std::size_t i = 0; i + 1 < mapping.items.size(); i += 2) {
    const std::string name = prefix + mapping.items[i].text;
    const Value& value = mapping.items[i + 1];
    if (value.kind == Value::Kind::kMapping) {
      flatten_choices(value, name + ".", choices);
    } else {
      choices[name] = value.kind == Value::Kind::kString ? lowercase(value.text) : value.yaml();
    }
  }
}

class InputReader {
 public:
  InputReader(ConfigReader& config, const Observed& observed, std::optional<double> pixel_max)
      : config_(config), observed_(observed), pixel_max_(pixel_max) {}

  NetworkInputs read(const std::map<std::string, std::string>& choices) {
    const std::vector<ObservationEntry>& entries = observed_.spaces.observations;
    std::vector<std::string> names;
    names.reserve(entries.size());
    for (const ObservationEntry& entry : entries) names.push_back(entry.name);
    for (const auto& [name, choice] : choices) {
      if (std::ranges::any_of(names, [&, &key = name](const std::string& own) { return is_within(own, key); }))
        continue;
      config_.complain(kKey, fmt::format("there is no entry '{}'; the environment has {}", printable(name),
                                         printable(fmt::format("{}", fmt::join(names, ", ")))));
    }
    bool has_grid = false;
    for (std::size_t i = 0; i < entries.size(); ++i)
      has_grid = has_grid || is_planes(entries[i]) || is_picture(entries[i], observed_.ranges[i]);
    // Filters that would have nothing else to work on are meant for small grids of bytes.
    const Value* filters = config_.peek("network.filters");
    const bool wants_grids = !has_grid && filters != nullptr && !filters->items.empty();

    for (std::size_t i = 0; i < entries.size(); ++i) {
      const ObservationEntry& entry = entries[i];
      if (entry.label_classes > 0) continue;
      const bool is_grid = wants_grids && entry.type == DType::kUInt8 && entry.shape.size() >= 3;
      std::string choice = is_picture(entry, observed_.ranges[i]) ? "image" : "";
      if (is_grid) choice = choice_for_grid(entry.shape);
      // In the map's order, a choice for one entry comes after that for the space around it.
      for (const auto& [name, given] : choices) {
        if (is_within(entry.name, name)) choice = given;
      }
      if (!choice.empty()) take(entry, observed_.ranges[i], choice);
    }
    const auto is_seen = [&](const ObservationEntry& entry) {
      return entry.label_classes == 0 && std::ranges::count(inputs_.unseen, entry.name) == 0;
    };
    if (std::ranges::none_of(entries, is_seen)) config_.complain(kKey, "leaves the network nothing to see");
    return inputs_;
  }

 private:
  void refuse(const ObservationEntry& entry, const std::string& problem) {
    config_.complain(
        kKey, fmt::format("the entry {} of shape {} {}", printable(entry.name), format_shape(entry.shape), problem));
  }

  void take(const ObservationEntry& entry, const std::optional<Interval>& range, const std::string& choice) {
    if (choice == "ignore") {
      if (std::ranges::count(observed_.spaces.actions, entry.name, &ActionSpec::grid) > 0)
        refuse(entry, "holds the cells that an action chooses among, and cannot be ignored");
      inputs_.unseen.push_back(entry.name);
    } else if (is_planes(entry)) {
      refuse(entry, "holds feature planes, which can only be ignored");
    } else if (choice == "image" || choice == "image_channels_first" || choice == "image_channels_last") {
      take_image(entry, range, choice);
    } else if (choice != "vector") {
      refuse(entry, fmt::format("cannot be taken as '{}'; use vector, image, image_channels_first, "
                                "image_channels_last or ignore",
                                printable(choice)));
    }
  }

  void take_image(const ObservationEntry& entry, const std::optional<Interval>& range, const std::string& choice) {
    Channels channels = find_channels(entry.shape, kMinPictureSide);
    if (channels == Channels::kNowhere) channels = find_channels(entry.shape, 1);
    if (channels == Channels::kNowhere) {
      refuse(entry, "cannot be an image, which has two to four dimensions");
      return;
    }
    if (choice == "image" && channels == Channels::kEitherEnd) {
      refuse(entry, fmt::format("could have its channels first or last; set {}.{} to image_channels_first, "
                                "image_channels_last or vector",
                                kKey, printable(entry.name)));
    }
    const bool first = choice == "image" ? channels != Channels::kLast : choice == "image_channels_first";
    inputs_.images[entry.name] = {first || entry.shape.size() == 2,
                                  static_cast<float>(pixel_max_.value_or(pixel_max_of(entry, range)))};
  }

  ConfigReader& config_;
  const Observed& observed_;
  std::optional<double> pixel_max_;
  NetworkInputs inputs_;
};

// The entries that `key` leaves out, of those that a network could see.
std::vector<std::string> read_left_out(ConfigReader& config, const std::string& key, const Observed* observed,
                                       const NetworkInputs& inputs) {
  if (!config.is_set(key)) return {};
  const std::vector<std::string> wanted = config.names(key);
  if (observed == nullptr) return {};
  std::vector<std::string> seen;
  for (const ObservationEntry& entry : observed->spaces.observations) {
    if (entry.label_classes == 0 && std::ranges::count(inputs.unseen, entry.name) == 0) seen.push_back(entry.name);
  }
  const std::string listed = printable(fmt::format("{}", fmt::join(seen, ", ")));
  if (wanted.empty()) config.complain(key, fmt::format("names no entry; list some of {}, or set null for all", listed));
  std::vector<std::string> left_out = seen;
  for (const std::string& name : wanted) {
    const auto is_named = [&](const std::string& entry) { return is_within(entry, name); };
    if (std::ranges::none_of(seen, is_named))
      config.complain(
          key, fmt::format("there is no entry '{}' that a network can read; there are {}", printable(name), listed));
    std::erase_if(left_out, is_named);
  }
  return left_out;
}

void read_readers(ConfigReader& config, const Observed* observed, bool has_critic, NetworkInputs& inputs) {
  std::vector<std::string> not_for_policy = read_left_out(config, "network.policy_inputs", observed, inputs);
  for (const std::string& name : observed != nullptr ? observed->critic_entries : std::vector<std::string>()) {
    if (std::ranges::count(not_for_policy, name) + std::ranges::count(inputs.unseen, name) == 0)
      not_for_policy.push_back(name);
  }
  if (has_critic) {
    inputs.policy_only = read_left_out(config, "network.value_inputs", observed, inputs);
  } else {
    config.inapplicable("network.value_inputs", "applies to algorithms with a value network or a Q critic; remove it");
  }
  for (const std::string& name : not_for_policy) {
    if (std::ranges::count(observed->spaces.actions, name, &ActionSpec::grid) > 0)
      config.complain("network.policy_inputs",
                      fmt::format("must have {}, whose cells an action chooses among", printable(name)));
    const bool is_read = has_critic && std::erase(inputs.policy_only, name) == 0;
    (is_read ? inputs.privileged : inputs.unseen).push_back(name);
    if (!is_read) inputs.images.erase(name);
  }
}

}  // namespace

NetworkInputs read_inputs(ConfigReader& config, const Observed* observed, bool has_critic) {
  std::map<std::string, std::string> choices;
  flatten_choices(config.mapping(kKey), "", choices);
  const std::optional<double> pixel_max = config.optional_real("network.pixel_max", "auto", Interval::above(0));
  NetworkInputs inputs =
      observed != nullptr ? InputReader(config, *observed, pixel_max).read(choices) : NetworkInputs();
  read_readers(config, observed, has_critic, inputs);
  return inputs;
}

NetworkInputs inputs_within(const NetworkInputs& all, const std::string& prefix) {
  NetworkInputs own;
  for (const auto list : {&NetworkInputs::unseen, &NetworkInputs::privileged, &NetworkInputs::policy_only}) {
    for (const std::string& name : all.*list) {
      if (name.starts_with(prefix)) (own.*list).push_back(name.substr(prefix.size()));
    }
  }
  for (const auto& [name, image] : all.images) {
    if (name.starts_with(prefix)) own.images[name.substr(prefix.size())] = image;
  }
  return own;
}

std::string inputs_yaml(const PolicyDescription& description) {
  Value mapping{Value::Kind::kMapping};
  for (const ObservationEntry& entry : description.spaces.observations) {
    if (entry.label_classes > 0 || (is_planes(entry) && description.is_seen(entry))) continue;
    std::string choice = description.is_seen(entry) ? "vector" : "ignore";
    if (const ImageInput* image = description.image_of(entry))
      choice = image->channels_first ? "image_channels_first" : "image_channels_last";
    mapping.items.push_back({Value::Kind::kString, entry.name});
    mapping.items.push_back({Value::Kind::kString, choice});
  }
  return mapping.yaml();
}

}  // namespace lockstep
