#include "export/inspect.hpp"

#include <fmt/ranges.h>

#include <nlohmann/json.hpp>

#include "checkpoint/state_files.hpp"
#include "commands.hpp"
#include "core/text.hpp"
#include "core/units.hpp"
#include "distributed/job.hpp"

namespace lockstep {
namespace {

using Json = nlohmann::ordered_json;

Json value_json(const Value& value) {
  if (value.kind == Value::Kind::kNull) return nullptr;
  if (value.kind == Value::Kind::kString) return value.text;
  if (value.kind != Value::Kind::kList && value.kind != Value::Kind::kMapping)
    return Json::accept(value.text) ? Json::parse(value.text) : Json(value.text);  // JSON has no .inf
  Json json = value.kind == Value::Kind::kList ? Json::array() : Json::object();
  for (auto item = value.items.begin(); item != value.items.end(); ++item) {
    Json& place = json.is_array() ? json.emplace_back() : json[item++->text];
    place = value_json(*item);
  }
  return json;
}

Json config_json(const std::string& yaml) {
  Json config;
  for (const Setting& setting : Document::parse(yaml, "config").settings) {
    Json* place = &config;
    for (const Value& name : setting.names) place = &(*place)[name.text];
    *place = value_json(setting.value);
  }
  return config;
}

std::string inspection_json(const Inspection& found) {
  Json json = {{"format_version", kFormatVersion},
               {"step", found.header.step},
               {"config", config_json(found.header.config)},
               {"policy", Json::parse(found.header.description.to_json())}};
  for (const PolicyDescription& group : found.groups) json["groups"][group.group] = group.agents;
  for (const StoredArray& tensor : found.tensors)
    json["tensors"].push_back({{"name", tensor.name}, {"type", tensor.type}, {"shape", tensor.shape}});
  for (const Path& file : found.files) json["files"].push_back(file.string());
  json["missing_shards"] = found.missing_shards;
  json["checksums"] = {{"verified", found.verified}, {"absent", found.unchecked}};
  return json.dump(-1, ' ', false, Json::error_handler_t::replace) + "\n";
}

std::string inspection_text(const Inspection& found) {
  Index parameters = 0;
  for (const PolicyArray& array : found.header.arrays)
    parameters += array.name.starts_with(kParameterPrefix) ? element_count(array.shape) : 0;
  std::string text = fmt::format("{}: step {}, format version {}\n", found.files.front().string(),
                                 format_count(found.header.step), kFormatVersion);
  if (found.groups.size() < 2)
    text += fmt::format("The policy has {} and {}.\n", counted(parameters, "parameter"),
                        found.header.description.spaces.describe());
  for (const PolicyDescription& group : found.groups) {
    text += fmt::format("Group {} plays {}{}.\n", printable(group.group),
                        printable(fmt::format("{}", fmt::join(group.agents, ", "))),
                        found.groups.size() > 1 ? ". Its policy " + group.spaces.describe() : "");
  }
  text += fmt::format("\n{}\n", found.header.config);
  std::vector<std::vector<std::string>> table;
  table.reserve(found.tensors.size());
  for (const StoredArray& tensor : found.tensors)
    table.push_back({printable(tensor.name), tensor.type, format_shape(tensor.shape)});
  text += format_table(table, "lll") + "\n";
  if (found.verified > 0) {
    text += fmt::format("Checksums verified: {} in {}.\n", counted(found.verified, "array"),
                        counted(std::ssize(found.files), "file"));
  }
  if (found.unchecked > 0) text += fmt::format("Without a checksum: {}.\n", counted(found.unchecked, "array"));
  if (found.missing_shards > 0)
    text += fmt::format("Missing: {}, so it cannot be resumed.\n", counted(found.missing_shards, "shard"));
  return text;
}

}  // namespace

ExitCode inspect_command(const Path& checkpoint, bool json) {
  const Inspection found = inspect(checkpoint);
  print_result(json ? inspection_json(found) : inspection_text(found));
  return ExitCode::kDone;
}

}  // namespace lockstep
