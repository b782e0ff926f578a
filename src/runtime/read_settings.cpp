#include "runtime/read_settings.hpp"

#include <algorithm>

#include "checkpoint/checkpoint_list.hpp"
#include "checkpoint/policy_file.hpp"
#include "checkpoint/run_folder.hpp"
#include "checkpoint/state_files.hpp"
#include "runtime/stored_settings.hpp"

namespace lockstep {
namespace {

struct StoredConfig {
  std::string source;  // empty for none
  std::string config;
  std::string policy;

  void broadcast(const Group& world) {
    for (std::string* text : {&source, &config, &policy}) *text = world.broadcast(*text);
  }
  Document document() const { return stored_config(config, PolicyDescription::from_json(policy), source); }
};

// A file that cannot be used is passed over here. Whatever goes on to load it says why.
StoredConfig first_readable(const std::vector<Path>& checkpoints) {
  for (const Path& checkpoint : checkpoints) {
    try {
      const PolicyFile file(checkpoint);
      StoredConfig stored{file.path().string(), file.header().config, file.header().policy};
      stored.document();
      return stored;
    } catch (const Error&) {
      continue;
    }
  }
  return {};
}

std::vector<Path> newest_first(const Path& run, const Path& init_from) {
  std::vector<Path> models;
  for (const CheckpointEntry& entry : list_checkpoints(run, init_from).newest_first)
    models.push_back(entry.path / kModelFile);
  return models;
}

Path initial_policy_of(const Document& document) {
  const auto setting = std::ranges::find(document.settings, "network.init_from", &Setting::key);
  return setting != document.settings.end() && setting->kind == Setting::Kind::kScalar ? setting->text : "";
}

}  // namespace

Path TrainRequest::run_folder() const { return out.empty() && resume ? RunFolder::newest_default(config) : out; }

Settings read_settings(const TrainRequest& request, const Group& world) {
  // One rank reads the files, so all have the same text even if it is being edited, or exists on one node only.
  std::string text;
  world.run_or_fail_all([&] {
    if (world.is_first()) text = read_config_file(request.config);
  });
  text = world.broadcast(text);
  Document document;
  StoredConfig resumed;
  StoredConfig initial;
  std::optional<Bytes> in_memory;
  world.run_or_fail_all([&] {
    document = Document::parse(text, request.config.string()).with(request.overrides);
    if (!world.is_first()) return;
    in_memory = RunFolder::bytes_in_memory(request.run_folder());
    const Path init_from = initial_policy_of(document);
    if (request.resume) resumed = first_readable(newest_first(request.run_folder(), init_from));
    if (resumed.source.empty() && !init_from.empty()) initial = first_readable({init_from});
  });
  world.broadcast(std::span(&in_memory, 1));
  resumed.broadcast(world);
  initial.broadcast(world);
  world.run_or_fail_all([&] {
    if (!resumed.source.empty()) document = with_resumed_settings(document, resumed.document());
    if (!initial.source.empty()) document = with_policy_settings(document, initial.document());
  });
  Settings settings = Settings::read_on_all_ranks(document, world, {request.callers_plugin, request.probed});
  settings.resumes = !resumed.source.empty();
  settings.memory.run_folder_in_memory = in_memory;
  return settings;
}

}  // namespace lockstep
