#pragma once

#include <cmath>
#include <cstdint>

#include "core/device_span.hpp"
#include "kernels/extent.hpp"

namespace lockstep {

// Sums over samples that are stored at the end of the gradient buffer, so that one allreduce serves both. Columns from
// kFirstAlgorithmStat on mean what the algorithm wants.
inline constexpr Index kSampleCountStat = 0;
inline constexpr Index kKlStat = 1;
inline constexpr Index kFirstAlgorithmStat = 2;
inline constexpr Index kLossStatsWidth = 8;

enum class Halt : std::int32_t { kNone, kKlLimit, kNotFinite, kWarmUp };

// What changes from update to update. It lives on the device, so that a run of updates never waits on the host.
struct UpdateControl {
  // Set by the host before a run of updates.
  float learning_rate = 0;
  float clip_range = 0;
  Halt halt = Halt::kNone;

  // Passed from DecideUpdate to the step.
  float gradient_scale = 0;
  float step_size = 0;
  float deviation_scale = 0;
  float initial_share = 0;

  // Read by the host afterwards.
  Index attempted = 0;
  Index measured = 0;
  Index applied = 0;
  double gradient_norm_sum = 0;
  double stat_mean_sums[kLossStatsWidth] = {};  // NOLINT(modernize-avoid-c-arrays): std::array is host-only

  // Over the updates so far.
  double mean(Index stat) const { return stat_mean_sums[stat] / static_cast<double>(measured); }
  double mean_gradient_norm() const { return gradient_norm_sum / static_cast<double>(measured); }
};

struct MomentSettings {
  double beta1 = 0.9;
  double beta2 = 0.999;
  float epsilon = 1e-5F;
};

// Looks at the reduced gradient and decides whether and how far to step. Every rank sees the same bits here, and
// uses only correctly rounded operations on them, so every rank decides alike.
struct DecideUpdate {
  DeviceSpan<UpdateControl> control;
  DeviceSpan<const float> squared_norm_parts;
  DeviceSpan<const float> loss_stats;
  DeviceSpan<double> bias_corrections;  // 1 - beta^t for both betas; zero before the first step
  MomentSettings moments;
  float max_grad_norm = 0;  // 0 for no clipping
  float max_kl = 0;         // 0 for no early stop

  static Extent extent() { return {1, 1}; }
  LOCKSTEP_HOST_DEVICE void operator()(Index /*row*/, Index /*column*/) const {
    UpdateControl& state = control[0];
    ++state.attempted;
    if (state.halt != Halt::kNone) return;

    double squared_norm = 0;
    for (Index i = 0; i < squared_norm_parts.size(); ++i) squared_norm += squared_norm_parts[i];
    const double samples = loss_stats[kSampleCountStat];
    const double norm = sqrt(squared_norm) / samples;
    if (!(norm < 1e30)) {
      state.halt = Halt::kNotFinite;
      return;
    }
    ++state.measured;
    state.gradient_norm_sum += norm;
    for (Index i = 0; i < kLossStatsWidth; ++i) state.stat_mean_sums[i] += loss_stats[i] / samples;
    if (max_kl > 0 && loss_stats[kKlStat] / samples > max_kl) {
      state.halt = Halt::kKlLimit;
      return;
    }

    ++state.applied;
    bias_corrections[0] += (1 - moments.beta1) * (1 - bias_corrections[0]);
    bias_corrections[1] += (1 - moments.beta2) * (1 - bias_corrections[1]);
    const double shrink = max_grad_norm > 0 && norm + 1e-6 > max_grad_norm ? max_grad_norm / (norm + 1e-6) : 1;
    state.gradient_scale = static_cast<float>(shrink / samples);
    state.step_size = static_cast<float>(state.learning_rate / bias_corrections[0]);
    state.deviation_scale = static_cast<float>(1 / sqrt(bias_corrections[1]));
    state.initial_share = static_cast<float>(1 - bias_corrections[1]);
  }
};

// So that two networks of one update step together or not at all.
struct PropagateHalt {
  DeviceSpan<UpdateControl> one;
  DeviceSpan<UpdateControl> other;

  static Extent extent() { return {1, 1}; }
  LOCKSTEP_HOST_DEVICE void operator()(Index /*row*/, Index /*column*/) const {
    if (one[0].halt == Halt::kNone) one[0].halt = other[0].halt;
    other[0].halt = one[0].halt;
  }
};

// A moving average. Those of a dead unit would decay into subnormal numbers, on which CPUs are a hundred times slower.
LOCKSTEP_HOST_DEVICE inline float moving_average(float average, float value, double beta) {
  const float moved = average + static_cast<float>(1 - beta) * (value - average);
  return fabsf(moved) < 1e-30F ? 0 : moved;
}

// Averaging, clipping and Adam (in PyTorch's form) in one pass.
struct AdamStep {
  using Element = float;

  DeviceSpan<float> parameters;
  DeviceSpan<const float> gradient;
  DeviceSpan<float> first_moment;
  DeviceSpan<float> second_moment;
  DeviceSpan<const UpdateControl> control;
  MomentSettings moments;

  Extent extent() const { return {1, parameters.size()}; }
  LOCKSTEP_HOST_DEVICE bool skipped() const { return control[0].halt != Halt::kNone; }
  LOCKSTEP_HOST_DEVICE void operator()(Index /*row*/, Index i) const {
    apply(parameters[i], gradient[i], first_moment[i], second_moment[i]);
  }
  LOCKSTEP_HOST_DEVICE void apply(float& parameter, float summed_grad, float& first, float& second) const {
    const UpdateControl& state = control[0];
    const float grad = summed_grad * state.gradient_scale;
    first = moving_average(first, grad, moments.beta1);
    second = moving_average(second, grad * grad, moments.beta2);
    parameter -= state.step_size * first / (sqrtf(second) * state.deviation_scale + moments.epsilon);
  }
  template <class Visit>
  LOCKSTEP_HOST_DEVICE void visit_operands(Index /*row*/, Visit visit) const {
    visit(parameters, gradient, first_moment, second_moment);
  }
};

// The same with RMSProp in TensorFlow's form: epsilon inside the root, and a mean square that starts at 1.
struct RmsPropStep {
  using Element = float;

  DeviceSpan<float> parameters;
  DeviceSpan<const float> gradient;
  DeviceSpan<float> second_moment;  // starts at 0; what is left of the initial 1 is the same for all, and added here
  DeviceSpan<const UpdateControl> control;
  MomentSettings moments;

  Extent extent() const { return {1, parameters.size()}; }
  LOCKSTEP_HOST_DEVICE bool skipped() const { return control[0].halt != Halt::kNone; }
  LOCKSTEP_HOST_DEVICE void operator()(Index /*row*/, Index i) const {
    apply(parameters[i], gradient[i], second_moment[i]);
  }
  LOCKSTEP_HOST_DEVICE void apply(float& parameter, float summed_grad, float& second) const {
    const UpdateControl& state = control[0];
    const float grad = summed_grad * state.gradient_scale;
    second = moving_average(second, grad * grad, moments.beta2);
    parameter -= state.learning_rate * grad / sqrtf(second + state.initial_share + moments.epsilon);
  }
  template <class Visit>
  LOCKSTEP_HOST_DEVICE void visit_operands(Index /*row*/, Visit visit) const {
    visit(parameters, gradient, second_moment);
  }
};

}  // namespace lockstep
