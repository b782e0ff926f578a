#include "env/python/python_spec.hpp"

#include "env/python/python_batch.hpp"
#include "env/python/python_device_batch.hpp"

namespace lockstep {
namespace {

class PythonSpec final : public EnvSpec {
 public:
  PythonSpec(const PythonSettings& settings, EnvContext& context)
      : settings_(settings), probed_(probe(settings, context)) {}

  const Spaces& spaces() const override { return probed_.spaces; }
  Index useful_threads(Index slots) const override { return has_gpu_arrays() ? 1 : slots; }
  bool has_workers() const override { return true; }
  // A native vector environment steps all of a worker's slots or none, so none may have slots of both halves.
  bool can_step_half(Index slots, Index threads) const override {
    const Index workers = std::min(threads, useful_threads(slots));
    return !settings_.vector || share_of(slots, workers / 2, workers).first == share_of(slots, 1, 2).first;
  }
  // A native vector environment would need twice the workers.
  bool gains_from_halves(Index slots, Index threads) const override {
    return !settings_.vector && slots >= 2 * threads;
  }
  bool resumes_episodes() const override {
    return probed_.resuming.record_shape(settings_, spaces().action_width()).bytes() > 0;
  }
  std::map<std::string, std::string> versions() const override { return probed_.versions; }
  bool reports_success() const override { return settings_.reports_success || probed_.tells_success; }
  std::vector<std::string> info_keys() const override { return settings_.metrics; }
  Shape frame_shape() const override { return probed_.frame_shape; }
  bool has_goals() const override { return probed_.has_goals; }
  bool has_goal_endings() const override { return probed_.has_goal_endings; }
  std::string goal_fault() const override { return probed_.goal_fault; }
  bool needs_observation_normalizer() const override { return probed_.needs_observation_normalizer; }
  bool needs_reward_normalizer() const override { return probed_.needs_reward_normalizer; }
  Packing packing(Index entry) const override { return probed_.packings.at(entry); }
  std::optional<ValueRange> value_range(Index entry) const override { return probed_.ranges.at(entry); }
  std::vector<std::string> notes() const override { return probed_.notes; }

  void declare_common(const MemoryScope& memory) const override {
    memory.outside("Python libraries, once a node", probed_.library_bytes, true);
  }

  std::unique_ptr<Environment> make(const MemoryScope& memory, Range slots, const StepBuffers& buffers,
                                    const EnvResources& resources) const override {
    return std::make_unique<PythonBatch>(memory, slots, buffers, resources, settings_, probed_);
  }

  bool has_gpu_arrays() const override { return probed_.gpu_arrays.has_value(); }
  bool can_step_on_device() const override { return has_gpu_arrays() && why_only_on_host().empty(); }
  std::string why_only_on_host() const override {
    if (probed_.gpu_arrays) return probed_.gpu_arrays->why_only_on_host;
    return "this Python environment gives no arrays on a GPU, which takes env.vector and env.gpu";
  }
  Index min_truncated_length() const override {
    return probed_.gpu_arrays ? probed_.gpu_arrays->min_truncated_length : 1;
  }

  std::unique_ptr<DeviceEnvironment> make_on_device(const MemoryScope& memory, Index slots,
                                                    const DeviceStepBuffers& buffers,
                                                    const EnvResources& resources) const override {
    return std::make_unique<PythonDeviceBatch>(memory, slots, buffers, resources, settings_, probed_);
  }

 private:
  PythonSettings settings_;
  ProbeResult probed_;
};

}  // namespace

std::shared_ptr<const EnvSpec> make_python_spec(const PythonSettings& settings, EnvContext& context) {
  return std::make_shared<PythonSpec>(settings, context);
}

}  // namespace lockstep
