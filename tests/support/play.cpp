// lockstep_play FOLDER SLOTS THREADS KEY=VALUE...
//
// Steps any environment with FOLDER/actions, then has it reward FOLDER/achieved and FOLDER/desired if it has goals. All
// three hold float32. What it gives is written to raw files beside them, and what its task says is printed as JSON.
#include <algorithm>
#include <fstream>
#include <iostream>
#include <nlohmann/json.hpp>

#include "core/files.hpp"
#include "device/cpu/cpu_device.hpp"
#include "device/rank_memory.hpp"
#include "env/goal_layout.hpp"
#include "runtime/settings.hpp"
#include "support/allocation_counter.hpp"

namespace lockstep {
namespace {

std::vector<float> read_floats(const Path& path) {
  std::vector<float> values(std::filesystem::file_size(path) / sizeof(float));
  std::ifstream(path).read(reinterpret_cast<char*>(values.data()), std::ssize(std::as_bytes(std::span(values))));
  return values;
}

template <class T>
void append_to(const Path& path, std::span<T> values) {
  std::ofstream(path, std::ios::app).write(reinterpret_cast<const char*>(values.data()), std::ssize(as_bytes(values)));
}

nlohmann::json describe_env_spec(const EnvSpec& env_spec) {
  const Spaces& spaces = env_spec.spaces();
  nlohmann::json told = {{"has_goals", env_spec.has_goals()},
                         {"has_goal_endings", env_spec.has_goal_endings()},
                         {"notes", env_spec.notes()},
                         {"reports_success", env_spec.reports_success()},
                         {"record_bytes", spaces.record_bytes()},
                         {"mask_offset", spaces.mask_offset(0)}};
  for (Index i = 0; i < std::ssize(spaces.observations); ++i) {
    constexpr std::array kPackings = {"plain", "binary", "frame_stack"};
    const ObservationEntry& entry = spaces.observations[i];
    told["entries"][entry.name] = {{"type", dtype_name(entry.type)},
                                   {"shape", entry.shape},
                                   {"offset", spaces.entry_offset(i)},
                                   {"plane_classes", entry.plane_classes},
                                   {"packing", kPackings.at(static_cast<std::size_t>(env_spec.packing(i)))}};
  }
  return told;
}

// Returns how many allocations the environment made after its reset.
Index play(const EnvSpec& env_spec, const Path& folder, Index slots, Index thread_count) {
  const std::unique_ptr<Device> device = make_cpu_device();
  ThreadPool threads(thread_count);
  StepBuffers buffers;
  std::unique_ptr<Environment> environment;
  const auto memory = RankMemory::make(*device, [&](const MemoryScope& scope) {
    buffers = StepBuffers::declare(scope, env_spec.spaces(), slots);
    environment = env_spec.make(scope, {0, slots}, buffers, {.threads = thread_count});
  });
  environment->open(threads);
  environment->reset({});
  append_to(folder / "observations", buffers.observations);

  Index allocations = 0;
  const std::vector<float> actions = read_floats(folder / "actions");
  for (std::size_t at = 0; at < actions.size(); at += buffers.actions.size()) {
    std::ranges::copy(std::span(actions).subspan(at, buffers.actions.size()), buffers.actions.begin());
    start_counting_allocations();
    environment->send({0, slots});
    environment->receive({0, slots});
    allocations += stop_counting_allocations();
    append_to(folder / "observations", buffers.observations);
    append_to(folder / "final_observations", buffers.final_observations);
    append_to(folder / "rewards", buffers.rewards);
    append_to(folder / "terminated", buffers.terminated);
    append_to(folder / "truncated", buffers.truncated);
    append_to(folder / "game_goes_on", buffers.game_goes_on);
    append_to(folder / "succeeded", buffers.succeeded);
  }
  if (!env_spec.has_goals()) return allocations;

  const std::vector<float> achieved = read_floats(folder / "achieved");
  const std::vector<float> desired = read_floats(folder / "desired");
  const Index width = GoalLayout(env_spec.spaces()).width();
  std::vector<float> rewards(desired.size() / width);
  std::vector<std::uint8_t> endings(rewards.size());
  start_counting_allocations();
  environment->reward_goals(achieved, desired, rewards);
  if (env_spec.has_goal_endings()) environment->terminate_goals(achieved, desired, endings);
  allocations += stop_counting_allocations();
  append_to(folder / "goal_rewards", std::span(rewards));
  append_to(folder / "goal_endings", std::span(endings));
  return allocations;
}

}  // namespace
}  // namespace lockstep

int main(int argc, char** argv) {
  using namespace lockstep;
  try {
    const std::vector<std::string> words(argv, argv + argc);
    const Index slots = std::stol(words.at(2));
    const Index threads = std::stol(words.at(3));
    EnvContext context;
    const auto env_spec =
        read_environment(Document{"command line", {}}.with({words.begin() + 4, words.end()}), context);
    nlohmann::json told = describe_env_spec(*env_spec);
    told["allocations"] = play(*env_spec, words.at(1), slots, threads);
    fmt::print("{}\n", told.dump());
    return 0;
  } catch (const Error& error) {
    std::cerr << error.what() << '\n';
    return static_cast<int>(error.code());
  } catch (const std::exception& exception) {
    std::cerr << exception.what() << '\n';
    return 1;
  }
}
