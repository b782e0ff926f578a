#include "env/python/probe.hpp"

#include <algorithm>
#include <limits>
#include <nlohmann/json.hpp>

#include "core/text.hpp"
#include "env/python/gpu_probe.hpp"
#include "env/python/worker.hpp"

namespace lockstep {
namespace {

using Json = nlohmann::json;

// Small environments show their size only in numbers; large or slow ones show it at once.
constexpr Index kMaxTrialSlots = 33;
constexpr Bytes kMeasurableGrowth = 4 * kMiB;
constexpr double kMaxProbeSeconds = 0.25;

Bytes measure_further_slots(Worker& worker, Bytes with_one) {
  Index added = 0;
  Bytes growth = 0;
  try {
    for (const Stopwatch spent;
         added + 1 < kMaxTrialSlots && growth < kMeasurableGrowth && spent.seconds() < kMaxProbeSeconds;) {
      worker.send(Command::kMake, {added + 1, 1});
      worker.wait_until_idle();
      growth = std::max<Bytes>(worker.memory().own - with_one, 0);
      ++added;
    }
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch)
    // Some simulators allow one instance to a process. If the job needs more, its own workers will report this.
  }
  return divide_up(growth, std::max<Index>(added, 1));
}

// As many as the job has, which one card may not hold if the job is large.
Index slots_for_gpu_trial(const PythonSettings& settings, const Json& arrays) {
  constexpr Index kUsual = 64;
  constexpr Index kMost = 1024;
  const bool has_instance_for_each = !arrays.at("holds_all_slots");
  return std::clamp<Index>(settings.job_slots.value_or(kUsual), 2, has_instance_for_each ? kMaxTrialSlots : kMost);
}

Json examine(const PythonSettings& settings) {
  auto worker = std::make_unique<Worker>(settings, Spaces{}, Worker::kAnySpaces, kMaxTrialSlots, false,
                                         WorkerSlots{.runs = {Range{0, kMaxTrialSlots}}}, "");
  worker->send(Command::kMake, {0, 1});
  worker->send(Command::kDescribe, {});
  worker->wait_until_idle();
  Json found = Json::parse(worker->take_notes());
  const ProcessMemory with_one = worker->memory();
  found.update({{"worker_bytes", with_one.own}, {"library_bytes", with_one.shared}});
  if (!found.contains("gpu_arrays") || settings.gpu_bytes) {
    found["slot_bytes"] = measure_further_slots(*worker, with_one.own);
    return found;
  }
  const SimulatorSizes sizes =
      measure_simulator(settings, std::move(worker), slots_for_gpu_trial(settings, found.at("gpu_arrays")));
  found.update({{"slot_bytes", sizes.slot_bytes},
                {"gpu_worker_bytes", sizes.gpu_bytes},
                {"gpu_slot_bytes", sizes.gpu_slot_bytes}});
  found.at("notes").push_back(sizes.note);
  return found;
}

std::optional<GpuArrays> read_gpu_arrays(const Json& found) {
  const auto given = found.find("gpu_arrays");
  if (given == found.end()) return std::nullopt;
  GpuArrays arrays{
      given->at("why_only_on_host"), {}, {}, given->at("min_truncated_length"), given->at("restarts_by_mask")};
  if (!arrays.why_only_on_host.empty()) return arrays;
  for (const Json& type : given->at("observation_types"))
    arrays.observation_types.push_back(parse_dtype(type.get<std::string>()));
  for (const Json& part : given->at("action_parts"))
    arrays.action_parts.push_back(
        {parse_dtype(part.at("type").get<std::string>()), part.at("width"), part.at("start")});
  return arrays;
}

ResumeMethod read_resume_method(const Json& found) {
  if (found.is_null()) return {};
  const Json& longest = found.at("longest_episode");
  return {found.dump(), found.at("state_bytes"),
          longest.is_null() ? std::nullopt : std::optional<Index>(longest.get<Index>())};
}

// An open bound is null.
std::vector<float> parse_bounds(const Json& values, float open) {
  std::vector<float> bounds;
  for (const Json& value : values) bounds.push_back(value.is_null() ? open : value.get<float>());
  return bounds;
}

Spaces parse_spaces(const Json& description) {
  constexpr float kInfinity = std::numeric_limits<float>::infinity();
  Spaces spaces;
  for (const Json& entry : description.at("observations")) {
    spaces.observations.push_back({entry.at("name"), parse_dtype(entry.at("type").get<std::string>()),
                                   entry.at("shape"), entry.value("plane_classes", std::vector<Index>{})});
    if (const auto given = entry.find("one_hot"); given != entry.end())
      spaces.observations.back().one_hot = {given->at("shape"), given->at("starts"), given->at("sizes")};
  }
  for (const Json& head : description.at("actions")) {
    const bool discrete = head.at("low").empty();
    spaces.actions.push_back({head.at("name"), discrete ? ActionSpec::Kind::kDiscrete : ActionSpec::Kind::kContinuous,
                              head.at("size"), head.at("masked"), parse_bounds(head.at("low"), -kInfinity),
                              parse_bounds(head.at("high"), kInfinity), head.value("used_by", std::vector<Index>{}),
                              head.value("grid", "")});
    spaces.actions.back().decoding = {head.value("start", Index{0}), head.value("stretched_low", std::vector<float>{}),
                                      head.value("stretched_high", std::vector<float>{}), head.value("rounded", false)};
    spaces.actions.back().structure = head.value("structure", "");
  }
  AgentSpec agent;
  for (const Json& given : description.value("agents", Json::array())) {
    agent = {given.at("name"), {agent.entries.end(), given.at("entries")}, {agent.heads.end(), given.at("heads")}};
    spaces.agents.push_back(agent);
  }
  spaces.check();
  return spaces;
}

std::vector<Packing> read_packings(const Json& description) {
  std::vector<Packing> packings;
  for (const Json& entry : description.at("observations")) {
    const std::string name = entry.at("packing");
    packings.push_back(name == "binary" ? Packing::kBinary : name == "plain" ? Packing::kPlain : Packing::kFrameStack);
  }
  return packings;
}

std::vector<ValueRange> read_ranges(const Json& pairs) {
  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  std::vector<ValueRange> ranges;
  for (const Json& pair : pairs) {
    ranges.push_back({pair.at(0).is_null() ? -kInfinity : pair.at(0).get<double>(),
                      pair.at(1).is_null() ? kInfinity : pair.at(1).get<double>()});
  }
  return ranges;
}

}  // namespace

ProbeResult probe(const PythonSettings& settings, EnvContext& context) {
  const std::string key = fmt::format("{} {} {}", settings.to_json(), settings.gpu, settings.gpu_bytes.has_value());
  if (!context.probed.contains(key)) context.probed.emplace(key, examine(settings).dump());
  const Json found = Json::parse(context.probed.at(key));
  const Json& description = found.at("description");
  return {.spaces = parse_spaces(description),
          .packings = read_packings(description),
          .ranges = read_ranges(found.at("ranges")),
          .notes = found.at("notes"),
          .has_goals = description.at("has_goals"),
          .has_goal_endings = found.at("has_goal_endings"),
          .goal_fault = found.at("goal_fault"),
          .needs_observation_normalizer = found.at("needs_observation_normalizer"),
          .needs_reward_normalizer = found.at("needs_reward_normalizer"),
          .tells_success = found.at("tells_success"),
          .description = description.dump(),
          .worker_bytes = found.at("worker_bytes"),
          .slot_bytes = found.at("slot_bytes"),
          .library_bytes = found.at("library_bytes"),
          .frame_shape = found.at("frame_shape"),
          .gpu_arrays = read_gpu_arrays(found),
          .gpu_worker_bytes = found.value("gpu_worker_bytes", Bytes{0}),
          .gpu_slot_bytes = found.value("gpu_slot_bytes", Bytes{0}),
          .resuming = read_resume_method(found.at("resuming")),
          .versions = found.at("versions")};
}

void declare_workers(const MemoryScope& memory, const PythonSettings& settings, const ProbeResult& probed,
                     Index workers, Index slots) {
  const auto total = [&](Bytes worker_bytes, Bytes slot_bytes) {
    return element_count({workers, worker_bytes}) + element_count({slots - workers, slot_bytes});
  };
  const std::string name = counted(workers, "Python worker");
  memory.outside(name, total(probed.worker_bytes, probed.slot_bytes));
  memory.outside_on_device(name, total(settings.gpu_bytes.value_or(probed.gpu_worker_bytes), probed.gpu_slot_bytes));
}

std::string serialize_probed(const EnvContext& context) { return Json(context.probed).dump(); }

std::map<std::string, std::string> deserialize_probed(const std::string& text) { return Json::parse(text); }

}  // namespace lockstep
