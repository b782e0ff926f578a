#include "env/python/python_settings.hpp"

#include <algorithm>
#include <array>
#include <map>
#include <nlohmann/json.hpp>
#include <set>

#include "core/text.hpp"
#include "core/units.hpp"
#include "env/info_totals.hpp"

namespace lockstep {
namespace {

using Json = nlohmann::json;
using ValueKind = Value::Kind;

// What an id starts with.
struct Family {
  std::string_view name;
  std::string_view example;
  bool always_vector;
};

constexpr std::array kFamilies = {
    Family{"gymnasium", "Hopper-v5", false},    Family{"ale", "pong", true},
    Family{"envpool", "Pong-v5", true},         Family{"pysc2", "MoveToBeacon", false},
    Family{"python", "my_env.py:MyEnv", false}, Family{"pettingzoo", "mpe2.simple_spread_v3", false}};

const Family* family_of(std::string_view id) {
  const std::size_t colon = id.find(':');
  const auto* found = std::ranges::find(kFamilies, id.substr(0, colon), &Family::name);
  return colon == std::string_view::npos || found == kFamilies.end() ? nullptr : found;
}

bool is_wrapper(const Value& item) {
  if (item.kind == ValueKind::kString) return true;
  return item.kind == ValueKind::kMapping && item.items.size() == 2 && item.items[0].kind == ValueKind::kString &&
         (item.items[1].kind == ValueKind::kMapping || item.items[1].kind == ValueKind::kNull);
}

// JSON has no infinity, long integers or keys other than strings, so those go as {type: content}.
Json encode_value(const Value& value) {
  if (value.kind == ValueKind::kNull) return nullptr;
  if (value.kind == ValueKind::kFlag) return value.text == "true";
  if (value.kind == ValueKind::kString) return value.text;
  if (value.kind == ValueKind::kInteger) return {{"int", value.text}};
  if (value.kind == ValueKind::kReal) return {{"float", value.text}};
  Json items = Json::array();
  for (const Value& item : value.items) items.push_back(encode_value(item));
  return value.kind == ValueKind::kList ? items : Json{{"dict", items}};
}

}  // namespace

bool PythonSettings::are_wanted(const ConfigReader& config) {
  const Value* id = config.peek("env.id");
  return id != nullptr && family_of(id->text) != nullptr;
}

PythonSettings PythonSettings::read(ConfigReader& config, double stall_timeout_seconds) {
  PythonSettings settings{
      .id = config.text("env.id"),
      .options = config.mapping("env.options"),
      .wrappers = config.list("env.wrappers"),
      .metrics = config.names("env.metrics"),
      .vector = config.flag("env.vector", false),
      .reports_success = config.flag("env.reports_success", false),
      .rescale_actions = config.optional_flag("env.rescale_actions", "auto"),
      .gpu = config.flag("env.gpu", false),
      .gpu_bytes = config.optional_bytes("env.gpu_memory", "auto"),
      .mask = config.text("env.mask", "auto"),
      .autoreset = config.choice("env.autoreset", "auto", {"auto", "NextStep", "SameStep", "Disabled"}),
      .stateful_wrappers = config.choice("env.stateful_wrappers", "replace", {"replace", "keep"}),
      .check_integers = config.flag("env.check_integers", true),
      .resume_steps = config.optional_integer("env.resume_steps", "auto", {0, Index{1} << 30}),
      .state_bytes = config.optional_integer("env.state_bytes", "auto", {1, kGiB}),
      .stall_timeout_seconds = stall_timeout_seconds};
  if (const Value* count = config.peek("env.count")) settings.job_slots = parse_integer(count->text);
  if (std::ssize(settings.metrics) > kMaxInfoKeys)
    config.complain("env.metrics", fmt::format("has {} keys; the most is {}", settings.metrics.size(), kMaxInfoKeys));
  if (std::set(settings.metrics.begin(), settings.metrics.end()).size() < settings.metrics.size())
    config.complain("env.metrics", "has a key twice; keep one");
  if (settings.gpu_bytes && !settings.gpu) config.complain("env.gpu_memory", "needs env.gpu: true; or set it to auto");
  const Family* family = family_of(settings.id);
  if (family == nullptr) return settings;  // it is not a text, which has been said
  if (settings.id.size() == family->name.size() + 1) {
    config.complain("env.id",
                    fmt::format("expected an id after the colon, as in {}:{}", family->name, family->example));
  }
  if (settings.vector && (family->name == "pysc2" || family->name == "pettingzoo"))
    config.complain("env.vector", fmt::format("{} has no vector environment", family->name));
  if (family->name == "pettingzoo") {
    settings.api = config.choice("env.api", "auto", {"auto", "parallel", "aec"});
  } else if (const Value* api = config.peek("env.api"); api != nullptr && api->text == "auto") {
    config.skip("env.api");  // so that a saved config can be given another id
  }
  if (family->name != "pettingzoo") config.inapplicable("env.api", "applies only to pettingzoo: ids; remove it");
  if (settings.autoreset != "auto" && (!settings.vector || family->always_vector))
    config.complain("env.autoreset", "applies only to gymnasium: and python: ids with env.vector; set it to auto");
  settings.vector = settings.vector || family->always_vector;
  if ((settings.vector || family->name == "pysc2") && !settings.wrappers.items.empty()) {
    config.complain("env.wrappers",
                    "applies only to gymnasium:, pettingzoo: and python: ids without env.vector; use env.options");
  }
  for (const Value& item : settings.wrappers.items) {
    if (is_wrapper(item)) continue;
    config.complain("env.wrappers", fmt::format("expected each item to be a name, or one name with its arguments as in "
                                                "{{TimeLimit: {{max_episode_steps: 100}}}}, found '{}'",
                                                printable(item.yaml())));
  }
  return settings;
}

void PythonSettings::refuse(ConfigReader& config) {
  // These values pass, so that a Python run's saved config can be given a built-in id.
  const std::map<std::string, std::vector<std::string>> harmless = {{"env.wrappers", {"[]"}},
                                                                    {"env.metrics", {"[]"}},
                                                                    {"env.vector", {"false"}},
                                                                    {"env.reports_success", {"false"}},
                                                                    {"env.rescale_actions", {"auto", "false"}},
                                                                    {"env.gpu", {"false"}},
                                                                    {"env.api", {"auto"}},
                                                                    {"env.gpu_memory", {"auto"}},
                                                                    {"env.mask", {"auto", "standard"}},
                                                                    {"env.autoreset", {"auto"}},
                                                                    {"env.resume_steps", {"auto"}},
                                                                    {"env.state_bytes", {"auto"}},
                                                                    {"env.stateful_wrappers", {"replace", "keep"}},
                                                                    {"env.check_integers", {"true", "false"}}};
  for (const auto& [key, values] : harmless) {
    const Value* value = config.peek(key);
    if (value != nullptr &&
        std::ranges::count(values, value->kind == ValueKind::kString ? value->text : value->yaml()) > 0)
      config.skip(key);
    config.inapplicable(key, "applies only to Python environments, such as gymnasium:CartPole-v1");
  }
}

Document with_absolute_env_file(Document document) {
  constexpr std::string_view kPrefix = "python:";
  for (Setting& setting : document.settings) {
    const std::string& id = setting.text;
    const std::size_t colon = id.rfind(':');
    if ((setting.key != "env.id" && setting.key != "eval.env.id") || !id.starts_with(kPrefix) || colon < kPrefix.size())
      continue;
    const Path file = id.substr(kPrefix.size(), colon - kPrefix.size());
    if (file.extension() != ".py") continue;
    const Path folder = setting.from_override ? Path() : Path(document.source).parent_path();
    setting.text = fmt::format("{}{}{}", kPrefix, std::filesystem::absolute(folder / file).string(), id.substr(colon));
    setting.value = Value::scalar(setting.text, true);
  }
  return document;
}

std::string PythonSettings::to_json() const {
  const std::size_t colon = id.find(':');
  return Json{{"family", id.substr(0, colon)},
              {"id", id.substr(colon + 1)},
              {"vector", vector},
              {"options", encode_value(options)},
              {"wrappers", encode_value(wrappers)},
              {"metrics", metrics},
              {"rescale_actions", rescale_actions ? Json(*rescale_actions) : Json()},
              {"mask", mask},
              {"autoreset", autoreset},
              {"stateful_wrappers", stateful_wrappers},
              {"check_integers", check_integers},
              {"api", api},
              {"gives_state", gives_state},
              {"renders", renders}}
      .dump(-1, ' ', true, Json::error_handler_t::replace);
}

}  // namespace lockstep
