// Usage: lockstep_act CHECKPOINT RECORDS ROWS
// Plays a policy on the CPU over a file of observation records, ROWS at each step. For each step it writes float32
// actions and then, where the policy has them, values and recurrent states to standard output.
#include <cstdio>
#include <optional>

#include "checkpoint/policy_file.hpp"
#include "checkpoint/state_files.hpp"
#include "device/cpu/cpu_device.hpp"
#include "device/rank_memory.hpp"
#include "nn/policy.hpp"

namespace lockstep {
namespace {

void act_on_records(const PolicyFile& file, std::span<const std::byte> records, Index rows) {
  const PolicyDescription& description = file.header().description;
  const Spaces& spaces = description.spaces;
  const std::unique_ptr<Device> device = make_cpu_device();
  std::optional<Policy> policy;
  std::optional<StateFiles> files;
  DeviceSpan<std::byte> step;
  PolicyOutputs wanted;
  const auto memory = RankMemory::make(*device, [&](const MemoryScope& scope) {
    policy.emplace(scope, description, WorkspaceLimits{rows});
    files.emplace(scope);
    step = scope.device<std::byte>("records", {rows, spaces.record_bytes()});
    wanted.actions = scope.device<float>("actions", {rows, spaces.action_width()});
    wanted.values = scope.device<float>("values", {description.value_layer < 0 ? 0 : rows});
    wanted.next_states = scope.device<float>("states", {rows, description.graph.state_width()});
  });
  files->read_model(file.path(), memory->state(), *device);
  policy->sync_to_device(*device);
  for (; !records.empty(); records = records.subspan(step.size())) {
    device->upload(step, records.first(step.size()));
    policy->act(*device, step, wanted.next_states, wanted);
    for (const DeviceSpan<float> result : {wanted.actions, wanted.values, wanted.next_states}) {
      if (result.empty()) continue;
      std::vector<float> values(result.size());
      device->download(std::span(values), result);
      device->synchronize();
      if (result.data() == wanted.actions.data()) {
        policy->scale_actions(values);
        spaces.clip_to_bounds(values);
      }
      if (std::fwrite(values.data(), sizeof(float), values.size(), stdout) != values.size()) fail("cannot write");
    }
  }
}

}  // namespace
}  // namespace lockstep

int main(int argc, char** argv) try {
  const std::vector<std::string> words(argv, argv + argc);
  const std::string records = lockstep::read_file(words.at(2)).value();
  lockstep::act_on_records(lockstep::PolicyFile(words.at(1)), std::as_bytes(std::span(records)),
                           std::stol(words.at(3)));
  return 0;
} catch (const std::exception& error) {
  std::fputs(error.what(), stderr);
  return 1;
}
