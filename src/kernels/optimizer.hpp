#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdint>

#include "kernels/basic.hpp"
#include "kernels/team_order.hpp"
#include "kernels/vectorized.hpp"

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
  float entropy_weight = 0;
  Halt halt = Halt::kNone;

  // Passed from DecideUpdate to the step.
  float gradient_scale = 0;
  float step_size = 0;
  float deviation_scale = 0;
  float initial_share = 0;
  float parameter_scale = 1;
  bool is_empty = false;  // no rank had a sample, as when a group's agents were absent

  // Read by the host afterwards.
  Index attempted = 0;
  Index measured = 0;
  Index applied = 0;
  double gradient_norm_sum = 0;
  double stat_mean_sums[kLossStatsWidth] = {};  // NOLINT(modernize-avoid-c-arrays): std::array is host-only

  LOCKSTEP_HOST_DEVICE bool skips_step() const { return halt != Halt::kNone || is_empty; }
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
struct UpdateDecision {
  DeviceSpan<UpdateControl> control;
  DeviceSpan<const float> squared_norm_parts;  // if they are more than a chunk, each chunk is first summed by itself
  DeviceSpan<const float> loss_stats;
  DeviceSpan<double> bias_corrections;  // 1 - beta^t for both betas; zero before the first step
  MomentSettings moments;
  float max_grad_norm = 0;  // 0 for no clipping
  float max_kl = 0;         // 0 for no early stop
  float weight_decay = 0;
  float desired_kl = 0;  // 0 unless the learning rate follows the KL divergence

  template <class Team>
  LOCKSTEP_HOST_DEVICE double sum_parts(Team team) const {
    constexpr Index kChunk = SumChunks<false>::kChunk;
    double sum = 0;
    if (squared_norm_parts.size() <= kChunk) {
      visit_in_order(
          team, squared_norm_parts.size(), [&](Index i) { return squared_norm_parts[i]; },
          [&](Index /*i*/, float part) { sum += part; });
      return sum;
    }
    for (Index first = 0; first < squared_norm_parts.size(); first += kChunk) {
      const DeviceSpan<const float> chunk = squared_norm_parts.subspan(first, kChunk);
      sum += team.sum(chunk.size(), [&](Index i) { return chunk[i]; });
    }
    return sum;
  }

  // RSL-RL's rule.
  LOCKSTEP_HOST_DEVICE float adapted(float learning_rate, double kl) const {
    constexpr float kFactor = 1.5F;
    if (kl > 2 * desired_kl) return fmaxf(learning_rate / kFactor, 1e-5F);
    return kl < desired_kl / 2 ? fminf(learning_rate * kFactor, 1e-2F) : learning_rate;
  }

  LOCKSTEP_HOST_DEVICE void decide(double squared_norm) const {
    UpdateControl& state = control[0];
    ++state.attempted;
    if (state.halt != Halt::kNone) return;

    const double samples = loss_stats[kSampleCountStat];
    state.is_empty = samples == 0;
    if (state.is_empty) return;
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

    // The first minibatch meets the policy that acted, so its divergence is only rounding.
    if (desired_kl > 0 && state.attempted > 1)
      state.learning_rate = adapted(state.learning_rate, loss_stats[kKlStat] / samples);

    ++state.applied;
    bias_corrections[0] += (1 - moments.beta1) * (1 - bias_corrections[0]);
    bias_corrections[1] += (1 - moments.beta2) * (1 - bias_corrections[1]);
    const double shrink = max_grad_norm > 0 && norm + 1e-6 > max_grad_norm ? max_grad_norm / (norm + 1e-6) : 1;
    state.gradient_scale = static_cast<float>(shrink / samples);
    state.step_size = static_cast<float>(state.learning_rate / bias_corrections[0]);
    state.deviation_scale = static_cast<float>(1 / sqrt(bias_corrections[1]));
    state.initial_share = static_cast<float>(1 - bias_corrections[1]);
    state.parameter_scale = static_cast<float>(1 - static_cast<double>(state.learning_rate) * weight_decay);
  }
};

// The most networks that step together.
inline constexpr Index kMaxSteppedNetworks = 4;

template <class T>
using PerNetwork = std::array<T, kMaxSteppedNetworks>;

// The first level of each network's squared norm.
struct SumSquaredGradients {
  PerNetwork<SumChunks<true>> networks = {};

  Extent extent() const {
    Index chunks = 0;
    for (const SumChunks<true>& network : networks) chunks += network.sums.size();
    return {chunks, 1};
  }
  LOCKSTEP_HOST_DEVICE void operator()(Index chunk, Index /*column*/) const { reduce(chunk, SerialTeam{}); }
  template <class Team>
  LOCKSTEP_HOST_DEVICE void reduce(Index chunk, Team team) const {
    SumChunks<true> own;
    for (const SumChunks<true>& next : networks) {
      if (chunk < own.sums.size()) continue;
      chunk -= own.sums.size();
      own = next;
    }
    own.reduce(chunk, team);
  }
};

// Decides for each network. If one halts, all do.
struct DecideUpdate {
  static constexpr bool kForGpus = true;

  PerNetwork<UpdateDecision> networks = {};
  Index count = 0;

  static Extent extent() { return {1, 1}; }
  LOCKSTEP_HOST_DEVICE void operator()(Index row, Index /*column*/) const { reduce(row, SerialTeam{}); }
  template <class Team>
  LOCKSTEP_HOST_DEVICE void reduce(Index /*row*/, Team team) const {
    Halt halt = Halt::kNone;
    for (Index i = 0; i < count; ++i) {
      const double squared_norm = networks[i].sum_parts(team);
      if (!team.is_leader()) continue;
      networks[i].decide(squared_norm);
      if (halt == Halt::kNone) halt = networks[i].control[0].halt;
    }
    if (!team.is_leader()) return;
    for (Index i = 0; i < count; ++i) networks[i].control[0].halt = halt;
  }
};

// A moving average. Those of a dead unit would decay into subnormal numbers, on which CPUs are a hundred times slower.
LOCKSTEP_HOST_DEVICE inline float moving_average(float average, float value, double beta) {
  const float moved = average + static_cast<float>(1 - beta) * (value - average);
  return fabsf(moved) < 1e-30F ? 0 : moved;
}

// Averaging, clipping and AdamW (in PyTorch's form) in one pass.
struct AdamStep {
  using Element = float;

  DeviceSpan<float> parameters;
  DeviceSpan<const float> gradient;
  DeviceSpan<float> first_moment;
  DeviceSpan<float> second_moment;
  DeviceSpan<const UpdateControl> control;
  MomentSettings moments;

  Extent extent() const { return {1, parameters.size()}; }
  LOCKSTEP_HOST_DEVICE bool skipped() const { return control[0].skips_step(); }
  LOCKSTEP_HOST_DEVICE void operator()(Index /*row*/, Index i) const {
    apply(parameters[i], gradient[i], first_moment[i], second_moment[i]);
  }
  LOCKSTEP_HOST_DEVICE void apply(float& parameter, float summed_grad, float& first, float& second) const {
    const UpdateControl& state = control[0];
    const float grad = summed_grad * state.gradient_scale;
    first = moving_average(first, grad, moments.beta1);
    second = moving_average(second, grad * grad, moments.beta2);
    parameter = parameter * state.parameter_scale -
                state.step_size * first / (sqrtf(second) * state.deviation_scale + moments.epsilon);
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
  LOCKSTEP_HOST_DEVICE bool skipped() const { return control[0].skips_step(); }
  LOCKSTEP_HOST_DEVICE void operator()(Index /*row*/, Index i) const {
    apply(parameters[i], gradient[i], second_moment[i]);
  }
  LOCKSTEP_HOST_DEVICE void apply(float& parameter, float summed_grad, float& second) const {
    const UpdateControl& state = control[0];
    const float grad = summed_grad * state.gradient_scale;
    second = moving_average(second, grad * grad, moments.beta2);
    parameter = parameter * state.parameter_scale -
                state.learning_rate * grad / sqrtf(second + state.initial_share + moments.epsilon);
  }
  template <class Visit>
  LOCKSTEP_HOST_DEVICE void visit_operands(Index /*row*/, Visit visit) const {
    visit(parameters, gradient, second_moment);
  }
};

// A Polyak update after every so many updates, which are counted in device memory.
struct TargetUpdate : PolyakUpdate {
  DeviceSpan<const UpdateControl> control;
  DeviceSpan<const Index> updates;  // one number, which includes this update
  Index every = 1;

  LOCKSTEP_HOST_DEVICE bool skipped() const {
    return target.empty() || control[0].halt != Halt::kNone || updates[0] % every != 0;
  }
};

// Adam's step and the target's update of several networks in one launch. A thread has 16 bytes of each array.
struct StepNetworks {
  static constexpr bool kForGpus = true;

  PerNetwork<AdamStep> steps = {};
  PerNetwork<TargetUpdate> targets = {};
  Index count = 0;

  Extent extent() const {
    Index longest = 0;
    for (const AdamStep& step : steps) longest = std::max(longest, step.parameters.size());
    return {count, divide_up(longest, kVectorSize<float>)};
  }
  LOCKSTEP_HOST_DEVICE void operator()(Index network, Index vector) const {
    const AdamStep step = steps[network];
    if (vector * kVectorSize<float> >= step.parameters.size() || step.skipped()) return;
    run_vector(step, 0, vector, step.parameters.size());
    const TargetUpdate target = targets[network];
    if (!target.skipped()) run_vector(target, 0, vector, step.parameters.size());
  }
};

}  // namespace lockstep
