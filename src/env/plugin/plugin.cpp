#include "env/plugin/plugin.hpp"

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstring>
#include <filesystem>
#include <set>

#include "core/error.hpp"
#include "core/shared_library.hpp"
#include "core/text.hpp"
#include "env/agent_groups.hpp"
#include "env/goal_layout.hpp"

namespace lockstep {

static_assert(static_cast<int>(DType::kFloat64) == LOCKSTEP_FLOAT64 &&
              static_cast<int>(DType::kInt32) == LOCKSTEP_INT32);
static_assert(static_cast<int>(Packing::kBinary) == LOCKSTEP_BINARY &&
              static_cast<int>(Packing::kFrameStack) == LOCKSTEP_FRAME_STACK);
static_assert(static_cast<int>(AgentStatus::kAbsent) == LOCKSTEP_ABSENT &&
              static_cast<int>(Ending::kTruncated) == LOCKSTEP_TRUNCATED);

Plugin::Plugin(std::string path, const Value& options, const lockstep_plugin* callers) : path_(std::move(path)) {
  for (const Value& item : options.items)
    option_texts_.push_back(item.kind == Value::Kind::kString ? item.text : item.yaml());
  for (std::size_t i = 0; i + 1 < option_texts_.size(); i += 2)
    options_.push_back({option_texts_[i].c_str(), option_texts_[i + 1].c_str()});
  open(find_calls(callers));
  describe();
}

void Plugin::require(bool condition, const std::string& otherwise) const {
  if (!condition) bad_input("the plugin {} {}", path_, otherwise);
}

const lockstep_plugin* Plugin::find_calls(const lockstep_plugin* callers) const {
  if (path_ == kCallersPlugin) {
    require(callers != nullptr, "is part of the program that trained this run; name a library with env.id=plugin:PATH");
    return callers;
  }

  // A bare name would send dlopen to the library path, past a file of that name here.
  std::error_code absent;
  const SharedLibrary library(std::filesystem::exists(path_, absent) ? std::filesystem::absolute(path_).string()
                                                                     : path_);
  require(library.is_open(), "does not load: " + library.failure());
  auto* entry = library.find<decltype(lockstep_plugin_entry)>("lockstep_plugin_entry");
  require(entry != nullptr, "does not define lockstep_plugin_entry; see lockstep/environment.h");
  return entry();
}

void Plugin::open(const lockstep_plugin* given) {
  require(given != nullptr, "returned NULL from lockstep_plugin_entry");
  require(given->version >= 1 && given->version <= LOCKSTEP_PLUGIN_VERSION,
          fmt::format("is for version {} of the interface, and this release has 1 to {}", given->version,
                      LOCKSTEP_PLUGIN_VERSION));
  // The table of an earlier version is shorter.
  constexpr std::array<std::size_t, LOCKSTEP_PLUGIN_VERSION> kSizes = {offsetof(lockstep_plugin, terminate_goals),
                                                                       offsetof(lockstep_plugin, device_reset),
                                                                       sizeof calls_, sizeof calls_};
  std::memcpy(&calls_, given, kSizes.at(given->version - 1));
  require(calls_.describe != nullptr && calls_.create != nullptr && calls_.destroy != nullptr &&
              calls_.reset != nullptr && calls_.step != nullptr,
          "lacks one of describe, create, destroy, reset and step");
}

ObservationEntry Plugin::read_entry(const lockstep_entry& entry) const {
  require(entry.name != nullptr && *entry.name != '\0', "has an entry without a name");
  const std::string name = printable(entry.name);
  require(entry.type >= LOCKSTEP_UINT8 && entry.type <= LOCKSTEP_FLOAT64,
          fmt::format("gives entry {} an unknown type, {}", name, entry.type));
  require(entry.dimensions >= 1 && entry.dimensions <= 4,
          fmt::format("gives entry {} {} dimensions; use 1 to 4", name, entry.dimensions));
  const Shape shape(entry.shape, entry.shape + entry.dimensions);
  require(std::ranges::min(shape) >= 1, fmt::format("gives entry {} the shape {}", name, format_shape(shape)));
  require(entry.packing >= LOCKSTEP_PLAIN && entry.packing <= LOCKSTEP_FRAME_STACK,
          fmt::format("gives entry {} an unknown packing, {}", name, entry.packing));
  return {entry.name, static_cast<DType>(entry.type), shape};
}

ActionSpec Plugin::read_head(const lockstep_head& head) const {
  require(head.name != nullptr && head.size >= 1 && head.size <= 1 << 24,
          "has an action head without a name, or without a size from 1 to 2^24");
  if (head.kind == LOCKSTEP_DISCRETE || head.kind == LOCKSTEP_MASKED) {
    return {head.name, ActionSpec::Kind::kDiscrete, head.size, head.kind == LOCKSTEP_MASKED};
  }
  require(head.kind == LOCKSTEP_CONTINUOUS,
          fmt::format("gives head {} an unknown kind, {}", printable(head.name), head.kind));
  require(head.low != nullptr && head.high != nullptr &&
              std::equal(head.low, head.low + head.size, head.high, std::less_equal()),
          fmt::format("must give head {} bounds with low <= high", printable(head.name)));
  const auto bounds = [&](const float* given) {
    std::vector<float> values(head.size);
    std::transform(given, given + head.size, values.begin(), open_if_largest);
    return values;
  };
  return {head.name, ActionSpec::Kind::kContinuous, head.size, false, bounds(head.low), bounds(head.high)};
}

void Plugin::describe() {
  lockstep_description& told = description_;
  const char* refusal = calls_.describe(options_.data(), static_cast<std::int32_t>(options_.size()), &told);
  if (refusal != nullptr) require(false, fmt::format("refused env.options: {}", refusal));
  require(told.entries != nullptr && told.entry_count > 0 && told.heads != nullptr && told.head_count > 0,
          "must describe at least one observation entry and one action head");
  for (const lockstep_entry& entry : std::span(told.entries, told.entry_count)) {
    spaces_.observations.push_back(read_entry(entry));
    packings_.push_back(static_cast<Packing>(entry.packing));
  }
  for (const lockstep_head& head : std::span(told.heads, told.head_count)) spaces_.actions.push_back(read_head(head));
  if (told.agents != nullptr || told.agent_count != 0) read_agents();
  std::set<std::string> names;
  for (const ObservationEntry& entry : spaces_.observations)
    require(names.insert(entry.name).second, fmt::format("has two entries named {}", printable(entry.name)));
  told.agents = nullptr;
  told.entries = nullptr;
  told.heads = nullptr;

  require(std::min({told.slot_bytes, told.state_bytes, told.slots_per_thread, Index{told.frame_height},
                    Index{told.frame_width}, told.min_truncated_length, told.device_common_bytes,
                    told.device_slot_bytes}) >= 0,
          "describes a negative size");
  require(told.state_bytes == 0 || (calls_.save != nullptr && calls_.load != nullptr),
          "gives state_bytes without save and load");
  require(told.frame_height == 0 || calls_.render != nullptr, "gives a frame size without render");
  if (told.has_goals != 0) check_goals();
  if (calls_.device_reset != nullptr || calls_.device_load != nullptr || calls_.device_step != nullptr)
    check_device_calls();
}

void Plugin::read_agents() {
  const lockstep_description& told = description_;
  require(told.agents != nullptr && told.agent_count > 0, "gives only one of agents and agent_count");
  require(told.has_goals == 0 && calls_.device_step == nullptr, "gives agents beside has_goals or device_step");
  AgentSpec agent;
  for (const lockstep_agent& given : std::span(told.agents, told.agent_count)) {
    require(given.name != nullptr && *given.name != '\0' && given.entry_count > 0 && given.head_count > 0,
            "has an agent without a name, an entry or a head");
    require(std::ranges::count(spaces_.agents, given.name, &AgentSpec::name) == 0,
            fmt::format("has two agents named {}", printable(given.name)));
    agent = {given.name, {agent.entries.end(), given.entry_count}, {agent.heads.end(), given.head_count}};
    require(agent.entries.end() <= told.entry_count && agent.heads.end() <= told.head_count,
            fmt::format("has too few entries or heads left for agent {}", printable(agent.name)));
    for (Index entry = agent.entries.first; entry < agent.entries.end(); ++entry)
      spaces_.observations[entry].name.insert(0, agent.name + ".");
    for (Index head = agent.heads.first; head < agent.heads.end(); ++head)
      spaces_.actions[head].name.insert(0, agent.name + ".");
    spaces_.agents.push_back(agent);
  }
  require(agent.heads.end() == told.head_count, "has an action head that is no agent's");
  for (const Index entry : global_entries(spaces_))
    spaces_.observations[entry].name.insert(0, std::string(kGlobalStateEntry) + ".");
}

void Plugin::check_device_calls() const {
  require(calls_.device_reset != nullptr && calls_.device_load != nullptr && calls_.device_step != nullptr,
          "lacks one of device_reset, device_load and device_step");
  require(description_.state_bytes > 0, "gives device_step without state_bytes");
  require(description_.writes_final_masks != 0 || std::ranges::none_of(spaces_.actions, &ActionSpec::masked),
          "gives device_step and masks without writes_final_masks");
}

void Plugin::check(const char* failure, const char* call) const {
  if (failure != nullptr) fail("the plugin {} failed in {}: {}", path_, call, failure);
}

void Plugin::check_goals() const {
  require(calls_.reward_goals != nullptr, "gives has_goals without reward_goals");
  require(GoalLayout(spaces_).width() > 0,
          fmt::format("gives has_goals without entries of one size named {} and {}", kAchievedGoal, kDesiredGoal));
}

}  // namespace lockstep
