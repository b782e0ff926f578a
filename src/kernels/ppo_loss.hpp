#pragma once

#include "kernels/distribution.hpp"
#include "kernels/ending.hpp"
#include "kernels/optimizer.hpp"

namespace lockstep {

inline constexpr Index kPolicyLossStat = kFirstAlgorithmStat;
inline constexpr Index kValueLossStat = kFirstAlgorithmStat + 1;
inline constexpr Index kEntropyStat = kFirstAlgorithmStat + 2;
inline constexpr Index kClippedStat = kFirstAlgorithmStat + 3;

struct Standardization {
  float mean = 0;
  float scale = 1;
};

// Each sample's loss, policy + value_weight * value - entropy_weight * entropy, and its gradient at the network's
// outputs. Nothing is averaged here: sums can be split over ranks and micro-batches in any way.
struct PpoLoss {
  ActionDistribution distribution;  // its records choose the samples
  DeviceSpan<const float> values;

  DeviceSpan<const float> actions;
  DeviceSpan<const float> old_log_probabilities;
  DeviceSpan<const float> old_values;
  DeviceSpan<const float> advantages;
  DeviceSpan<const Standardization> standardizations;  // by minibatch
  DeviceSpan<const UpdateControl> control;
  float value_weight = 0;
  float bounds_weight = 0;
  DeviceSpan<const ActionRange> ranges;  // needed only with a bounds_weight
  bool clip_value = false;
  bool uses_ratio = true;  // otherwise the policy term is the plain -advantage * log p(action)

  DeviceSpan<float> output_gradient;
  DeviceSpan<float> log_std_gradient;  // [rows, log deviations]
  DeviceSpan<float> value_gradient;
  DeviceSpan<float> row_stats;  // [rows, kLossStatsWidth]

  // Above 1 if the outputs that acted follow each old log-probability. The KL divergence is then exact.
  Index head_width = 1;
  DeviceSpan<const float> old_log_std = {};
  DeviceSpan<const Ending> endings = {};  // if there may be padding

  Extent extent() const { return {distribution.records.count, 1}; }

  LOCKSTEP_HOST_DEVICE void operator()(Index row, Index /*column*/) const {
    of_row(row);
#ifndef __CUDA_ARCH__
    // Samples lie scattered over the rollout, and a CPU would wait for each in turn. GCC would drop a function that did
    // only this.
    constexpr Index kAhead = 16;
    if (row + kAhead >= distribution.records.count) return;
    const Index coming = distribution.records.index(row + kAhead);
    __builtin_prefetch(actions.data() + coming * distribution.action_width);
    __builtin_prefetch(old_log_probabilities.data() + coming * head_width);
    __builtin_prefetch(old_values.data() + coming);
    __builtin_prefetch(advantages.data() + coming);
#endif
  }

  LOCKSTEP_HOST_DEVICE void of_row(Index row) const {
    const DeviceSpan<float> loss_stats = row_stats.subspan(row * kLossStatsWidth, kLossStatsWidth);
    for (Index i = 0; i < kLossStatsWidth; ++i) loss_stats[i] = 0;
    const Index sample = distribution.records.index(row);
    if (is_padding(endings, sample)) {
      clear_gradients(row);
      return;
    }
    loss_stats[kSampleCountStat] = 1;
    policy_term(row, sample, loss_stats);
    value_term(row, sample, loss_stats);
  }

  LOCKSTEP_HOST_DEVICE void clear_gradients(Index row) const {
    const Index outputs = distribution.output_width;
    const Index deviations = distribution.log_std.size();
    for (Index i = 0; i < outputs; ++i) output_gradient[row * outputs + i] = 0;
    for (Index i = 0; i < deviations; ++i) log_std_gradient[row * deviations + i] = 0;
    value_gradient[row] = 0;
  }

  LOCKSTEP_HOST_DEVICE void policy_term(Index row, Index sample, DeviceSpan<float> loss_stats) const {
    const float clip = control[0].clip_range;
    const Standardization standard = standardizations[control[0].attempted];
    const float advantage = (advantages[sample] - standard.mean) * standard.scale;
    const auto action = actions.subspan(sample * distribution.action_width, distribution.action_width);
    const ActionScore score = distribution.score(row, action);
    const float log_ratio = uses_ratio ? score.log_probability - old_log_probabilities[sample * head_width] : 0;
    const float ratio = expf(log_ratio);
    const float gain = ratio * advantage;
    const float clipped_gain = clamped(ratio, 1 - clip, 1 + clip) * advantage;
    const bool held = clipped_gain < gain;

    const Index deviations = distribution.log_std.size();
    const DeviceSpan<float> gradient =
        output_gradient.subspan(row * distribution.output_width, distribution.output_width);
    distribution.backward(row, action, score, held ? 0 : -gain, -control[0].entropy_weight, gradient,
                          log_std_gradient.subspan(row * deviations, deviations));
    if (bounds_weight > 0) distribution.add_bounds_gradient(row, ranges, bounds_weight, gradient);
    loss_stats[kPolicyLossStat] = uses_ratio ? -(held ? clipped_gain : gain) : -advantage * score.log_probability;
    loss_stats[kEntropyStat] = score.entropy;
    loss_stats[kClippedStat] = fabsf(ratio - 1) > clip ? 1 : 0;
    if (head_width == 1) {
      loss_stats[kKlStat] = ratio - 1 - log_ratio;
      return;
    }
    const DeviceSpan<const float> old_outputs = old_log_probabilities.subspan(sample * head_width + 1, head_width - 1);
    loss_stats[kKlStat] = distribution.divergence_from(row, action, old_outputs, old_log_std);
  }

  LOCKSTEP_HOST_DEVICE void value_term(Index row, Index sample, DeviceSpan<float> loss_stats) const {
    const float clip = control[0].clip_range;
    const float change = values[row] - old_values[sample];
    // The target is the old value plus the advantage.
    const float error = change - advantages[sample];
    const float clipped_error = clamped(change, -clip, clip) - advantages[sample];
    const bool held = clip_value && fabsf(clipped_error) > fabsf(error);
    value_gradient[row] = held ? 0 : value_weight * error;
    loss_stats[kValueLossStat] = 0.5F * (held ? clipped_error * clipped_error : error * error);
  }
};

}  // namespace lockstep
