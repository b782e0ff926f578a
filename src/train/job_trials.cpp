#include "train/job_trials.hpp"

#include <algorithm>

#include "device/rank_memory.hpp"
#include "runtime/self_check.hpp"

namespace lockstep {
namespace {

template <class T>
std::vector<std::remove_const_t<T>> downloaded(Device& device, DeviceSpan<T> array) {
  std::vector<std::remove_const_t<T>> values(array.size());
  device.download(std::span(values), array);
  device.synchronize();
  return values;
}

// Every number of some records, with the masks.
std::vector<float> numbers_of(const Spaces& spaces, std::span<const std::byte> records) {
  std::vector<float> numbers;
  for (const std::byte* record = records.data(); record < std::to_address(records.end());
       record += spaces.record_bytes()) {
    const auto append = [&](Bytes offset, DType type, Index count) {
      visit_dtype(type, [&]<class Element>(Element) {
        for (const Element value : std::span(reinterpret_cast<const Element*>(record + offset), count))
          numbers.push_back(static_cast<float>(value));
      });
    };
    for (Index i = 0; i < std::ssize(spaces.observations); ++i)
      append(spaces.entry_offset(i), spaces.observations[i].type, element_count(spaces.observations[i].shape));
    for (Index i = 0; i < std::ssize(spaces.actions); ++i)
      append(spaces.actions[i].masked ? spaces.mask_offset(i) : 0, DType::kUInt8,
             spaces.actions[i].masked ? spaces.actions[i].size : 0);
  }
  return numbers;
}

// Legal ones, within bounds.
void draw_actions(const VectorEnv& envs, Index step) {
  const Spaces& spaces = envs.spaces();
  Random random(0, Purpose::kSelfCheck, 0, step);
  float* action = envs.buffers().actions.data();
  for (Index slot = 0; slot < envs.slots().count; ++slot) {
    for (Index head = 0; head < std::ssize(spaces.actions); ++head) {
      const ActionSpec& part = spaces.actions[head];
      if (part.kind == ActionSpec::Kind::kContinuous) {
        for (Index i = 0; i < part.size; ++i) *action++ = random.normal();
        continue;
      }
      const std::span<const std::byte> record = envs.of_slot(envs.buffers().observations, slot);
      Index option = random.below(part.size);
      for (Index tried = 0;
           part.masked && tried < part.size && record[spaces.mask_offset(head) + option] == std::byte{0}; ++tried)
        option = (option + 1) % part.size;
      *action++ = static_cast<float>(option);
    }
  }
  spaces.clip_to_bounds(envs.buffers().actions);
}

// What differs; null if nothing does.
const char* compare_slots(Device& device, const VectorEnv& on_host, const DeviceStepBuffers& found, bool has_stepped) {
  constexpr double kTolerance = 1e-3;  // a GPU's sine and cosine round differently
  const StepBuffers& wanted = on_host.buffers();
  if (relative_error(numbers_of(on_host.spaces(), downloaded(device, found.observations)),
                     numbers_of(on_host.spaces(), wanted.observations)) > kTolerance) {
    return "observations";
  }
  if (!has_stepped) return nullptr;
  if (relative_error(downloaded(device, found.rewards), {wanted.rewards.begin(), wanted.rewards.end()}) > kTolerance)
    return "rewards";
  const bool ends_alike = std::ranges::equal(downloaded(device, found.terminated), wanted.terminated) &&
                          std::ranges::equal(downloaded(device, found.truncated), wanted.truncated);
  return ends_alike ? nullptr : "endings";
}

// A simulator in another process need not repeat itself and may be slow to make, so only the way to it is tried.
std::string try_remote_environment(Device& device, const EnvSpec& env_spec, const EnvResources& resources) {
  MemoryLayout unbacked;
  const DeviceVectorEnv slots(MemoryScope(unbacked), env_spec, {0, 3}, resources);
  return slots.remote()->try_exchange(device);
}

}  // namespace

std::string try_device_environment(Device& device, const EnvSpec& env_spec, const EnvResources& resources) {
  if (env_spec.has_gpu_arrays()) return try_remote_environment(device, env_spec, resources);
  constexpr Range kSlots{0, 3};
  constexpr Index kSteps = 8;
  const Index action_width = env_spec.spaces().action_width();
  ThreadPool threads(1);
  std::unique_ptr<RankMemory> memory;  // first, so that it outlives the environments
  std::optional<VectorEnv> on_host;
  std::optional<VectorEnv> on_device;
  DeviceSpan<float> actions;
  DeviceSpan<ActionScale> scales;
  memory = RankMemory::make(device, [&](const MemoryScope& scope) {
    on_host.emplace(scope, env_spec, kSlots);
    on_device.emplace(scope, env_spec, kSlots, resources, true);
    actions = scope.device<float>("actions", {kSlots.count, action_width});
    scales = scope.device<ActionScale>("scales", {action_width});
  });
  const std::vector<ActionScale> unscaled(action_width);
  device.upload(scales, std::span(unscaled));
  for (std::optional<VectorEnv>* envs : {&on_host, &on_device}) {
    envs->value().open(threads, device);
    envs->value().reset({});
  }
  const DeviceVectorEnv& slots = *on_device.value().on_device();
  for (Index step = 0;; ++step) {
    if (const char* differing = compare_slots(device, on_host.value(), slots.buffers(), step > 0))
      return fmt::format("after {} steps the environment's {} on the GPU differ from those on the host", step,
                         differing);
    if (step == kSteps) return "";
    draw_actions(on_host.value(), step);
    device.upload(actions, on_host.value().buffers().actions);
    slots.environment().queue_step(device, {slots.buffers().actions, actions, scales});
    device.synchronize();
    on_host.value().step(kSlots);
  }
}

std::string try_fused_mlp(Device& device, TrainedGroup& group, bool rounded) {
  Policy& policy = group.policy;
  const Network& network = policy.network();
  const Index rows = std::min<Index>(network.max_rows(), 37);
  const Spaces& spaces = policy.description().spaces;
  DeviceSpan<float> records;
  DeviceSpan<float> actions;
  const auto memory = RankMemory::make(device, [&](const MemoryScope& scope) {
    records = scope.device<float>("records", {divide_up(rows * spaces.record_bytes(), sizeof(float))});
    actions = scope.device<float>("actions", {rows, spaces.action_width()});
  });
  policy.sync_to_device(device);
  device.launch(FillNormal{network.parameters(), 0.1F});
  device.launch(FillNormal{records});
  const auto run = [&](bool fused) {
    policy.use_fused(fused);
    const DeviceSpan<float> outputs = network.output(policy.description().action_layer, rows);
    device.launch(Fill{outputs, 0});
    policy.act(device, records.as<std::byte>().subspan(0, rows * spaces.record_bytes()), {}, {.actions = actions});
    std::array<std::vector<float>, 2> results = {downloaded(device, outputs)};
    results[1] = downloaded(device, group.learner->queue_trial_gradient(device));
    return results;
  };
  const auto wanted = run(false);
  const auto found = run(true);
  // A gradient also differs where an input of ReLU rounds to either side of 0.
  const std::array tolerances = {rounded ? 3e-2 : 1e-3, rounded ? 2e-1 : 1e-2};
  const std::array names = {"outputs", "gradients"};
  for (std::size_t i = 0; i < wanted.size(); ++i) {
    if (const double error = relative_error(found.at(i), wanted.at(i)); error > tolerances.at(i)) {
      return fmt::format("the fused MLP's {} differ from the plain path's by {:.1e}, where {:.0e} is allowed",
                         names.at(i), error, tolerances.at(i));
    }
  }
  return "";
}

}  // namespace lockstep
