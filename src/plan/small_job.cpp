#include "plan/small_job.hpp"

namespace lockstep {

// One core's arithmetic against the GPU's launches alone. docs/explanations/speed.md says where the figures come from.
std::string advise_on_small_job(const Settings& settings, const Plan& plan) {
  constexpr double kCoreMultiplyAddsPerSecond = 30e9;
  constexpr double kCallSeconds = 2.5e-6;
  constexpr double kFusedKernelSeconds = 10e-6;
  constexpr double kRoundTripSeconds = 10e-6;
  if (!plan.gpu_paths || settings.device.kind != DeviceKind::kAuto) return "";
  // The calls of a 64-64 network.
  const bool is_fused = plan.gpu_paths->fused_mlp == true;
  const double acting_seconds =
      (is_fused ? kFusedKernelSeconds : 5 * kCallSeconds) +
      (plan.gpu_paths->device_env == true ? 2 * kCallSeconds : 6 * kCallSeconds + kRoundTripSeconds);
  const bool is_ppo = settings.algorithm->is_stochastic() && settings.algorithm->trajectory().keeps_steps;
  const double update_seconds = is_fused && is_ppo ? kFusedKernelSeconds + 4 * kCallSeconds : 23 * kCallSeconds;

  const AlgorithmConfig& algorithm = *settings.algorithm;
  const Graph graph = settings.describe_policies().front().graph;
  double multiply_adds = 0;
  for (Index layer = 0; layer < graph.size(); ++layer) multiply_adds += static_cast<double>(graph.multiply_adds(layer));
  const auto steps = static_cast<double>(settings.actors.on_cpu ? 0 : algorithm.steps_per_iteration(1));
  const auto updates = static_cast<double>(algorithm.updates_per_iteration());
  const auto acting_rows =
      static_cast<double>(divide_up(settings.slots, plan.machine.ranks()) * settings.agents.largest_group());
  // A backward pass costs two forward ones.
  const double passes = steps * acting_rows + 3 * updates * static_cast<double>(plan.minibatch_rows);
  if (passes * multiply_adds / kCoreMultiplyAddsPerSecond > steps * acting_seconds + updates * update_seconds)
    return "";
  return "This job is so small that a CPU would probably be faster than the GPU; device.kind=cpu trains there.";
}

}  // namespace lockstep
