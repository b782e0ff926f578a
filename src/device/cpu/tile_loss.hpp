#pragma once

#include <algorithm>
#include <array>

#include "kernels/mlp_scratch.hpp"
#include "kernels/ppo_loss.hpp"
#include "kernels/q_loss.hpp"

namespace lockstep {

// PpoLoss for a tile of rows of a policy with one small head, in loops over the rows that vectorise. It writes the
// gradients in place of the network's outputs.
class TileLoss {
 public:
  static constexpr Index kMaxOutputs = 32;

  static bool suits(const PpoLoss& loss) {
    return loss.distribution.heads.size() == 1 && loss.distribution.output_width <= kMaxOutputs &&
           loss.head_width == 1 && loss.uses_ratio;
  }

  // NOLINTNEXTLINE(*-member-init): its columns are written before they are read
  TileLoss(const PpoLoss& loss, Range rows)
      : loss_(loss), head_(loss.distribution.heads[0]), control_(loss.control[0]), rows_(rows) {}

  void run(float* outputs, float* values, float* log_std_gradient, float* stats) {
    gather(outputs);
    head_.log_std < 0 ? score_choices() : score_numbers();
    clip(values);
    head_.log_std < 0 ? differentiate_choices() : differentiate_numbers(log_std_gradient);
    for (Index i = 0; i < head_.size; ++i) {
      for (Index row = 0; row < rows_.count; ++row) outputs[row * head_.size + i] = outputs_[i][row];
    }
    stats[kSampleCountStat] += static_cast<float>(rows_.count);
    stats[kKlStat] += sum(kl_);
    stats[kPolicyLossStat] += sum(policy_loss_);
    stats[kValueLossStat] += sum(value_loss_);
    stats[kEntropyStat] += sum(entropy_);
    stats[kClippedStat] += sum(clipped_);
  }

 private:
  using Column = std::array<float, MlpScratch::kTileRows>;
  static constexpr float kIllegal = -1e30F;

  // Whole vectors of any width, so that no loop has a remainder.
  template <class Body>
  void for_rows(Body body) const {
    const Index end = round_up(rows_.count, MlpScratch::kLine);
    for (Index row = 0; row < end; ++row) body(row);
  }

  float sum(Column& column) const {
    std::fill(column.begin() + rows_.count, column.end(), 0.F);
    std::array<float, MlpScratch::kLine> sums = {};
    for (Index row = 0; row < rows_.count; row += MlpScratch::kLine) {
      for (Index lane = 0; lane < MlpScratch::kLine; ++lane) sums[lane] += column[row + lane];
    }
    for (Index half = MlpScratch::kLine / 2; half > 0; half /= 2) {
      for (Index lane = 0; lane < half; ++lane) sums[lane] += sums[lane + half];
    }
    return sums[0];
  }

  // Rows past the end repeat the last.
  void gather(const float* outputs) {
    const Records& records = loss_.distribution.records;
    const Index width = loss_.distribution.action_width;
    for_rows([&](Index row) {
      const Index own = std::min(row, rows_.count - 1);
      const Index sample = records.index(rows_.first + own);
      old_log_probabilities_[row] = loss_.old_log_probabilities[sample];
      old_values_[row] = loss_.old_values[sample];
      advantages_[row] = loss_.advantages[sample];
      for (Index i = 0; i < width; ++i) actions_[i][row] = loss_.actions[sample * width + i];
      for (Index i = 0; i < head_.size; ++i) outputs_[i][row] = outputs[own * head_.size + i];
      if (head_.mask < 0) return;
      const ActionMask mask(records[rows_.first + own].subspan(head_.mask, head_.size));
      for (Index i = 0; i < head_.size; ++i) outputs_[i][row] = mask.allows(i) ? outputs_[i][row] : kIllegal;
    });
  }

  // Leaves log-probabilities in place of the logits.
  void score_choices() {
    Column top = outputs_[0];
    Column total = {};
    for (Index i = 1; i < head_.size; ++i)
      for_rows([&](Index row) { top[row] = std::max(top[row], outputs_[i][row]); });
    for (Index i = 0; i < head_.size; ++i) {
      for_rows([&](Index row) {
        const float shifted = outputs_[i][row] -= top[row];
        total[row] += weights_[i][row] = shifted < -80 ? 0 : exp_of(clamped(shifted, -80, 0));
      });
    }
    for_rows([&](Index row) {
      top[row] = log_of(total[row]);
      total[row] = 1 / total[row];
      entropy_[row] = log_probabilities_[row] = 0;
    });
    for (Index i = 0; i < head_.size; ++i) {
      for_rows([&](Index row) {
        const float log_p = outputs_[i][row] -= top[row];
        entropy_[row] -= (weights_[i][row] *= total[row]) * log_p;
        log_probabilities_[row] += actions_[0][row] == static_cast<float>(i) ? log_p : 0;
      });
    }
  }

  void differentiate_choices() {
    for (Index i = 0; i < head_.size; ++i) {
      for_rows([&](Index row) {
        const float p = weights_[i][row];
        const float taken = actions_[0][row] == static_cast<float>(i) ? 1 : 0;
        outputs_[i][row] =
            by_log_probability_[row] * (taken - p) + control_.entropy_weight * p * (outputs_[i][row] + entropy_[row]);
      });
    }
  }

  // Leaves each action's distance from its mean, in deviations, among the weights.
  void score_numbers() {
    log_probabilities_ = entropy_ = {};
    for (Index i = 0; i < head_.size; ++i) {
      const float constant = loss_.distribution.log_std[i] + ActionDistribution::kLogRootTwoPi;
      const float precision = expf(-loss_.distribution.log_std[i]);
      for_rows([&](Index row) {
        const float z = weights_[i][row] = (actions_[i][row] - outputs_[i][row]) * precision;
        log_probabilities_[row] -= 0.5F * z * z + constant;
        entropy_[row] += 0.5F + constant;
      });
    }
  }

  void differentiate_numbers(float* log_std_gradient) {
    for (Index i = 0; i < head_.size; ++i) {
      const float precision = expf(-loss_.distribution.log_std[i]);
      const float bounds_weight = loss_.bounds_weight > 0 && loss_.ranges[i].bounded ? 2 * loss_.bounds_weight : 0;
      for_rows([&](Index row) {
        const float z = weights_[i][row];
        const float mean = outputs_[i][row];
        outputs_[i][row] = by_log_probability_[row] * z * precision + bounds_weight * (mean - clamped(mean, -1, 1));
        weights_[i][row] = by_log_probability_[row] * (z * z - 1) - control_.entropy_weight;
      });
      log_std_gradient[i] += sum(weights_[i]);
    }
  }

  void clip(float* values) {
    const float range = control_.clip_range;
    const float value_range = loss_.clip_value ? range : 1e30F;
    const float value_weight = loss_.value_weight;
    const Standardization standard = loss_.standardizations[control_.attempted];
    for_rows([&](Index row) {
      const float advantage = (advantages_[row] - standard.mean) * standard.scale;
      const float log_ratio = log_probabilities_[row] - old_log_probabilities_[row];
      const float ratio = exp_of(clamped(log_ratio, -80, 80));
      const float gain = ratio * advantage;
      const float clipped_gain = clamped(ratio, 1 - range, 1 + range) * advantage;
      by_log_probability_[row] = clipped_gain < gain ? 0 : -gain;
      policy_loss_[row] = -(clipped_gain < gain ? clipped_gain : gain);
      clipped_[row] = fabsf(ratio - 1) > range ? 1 : 0;
      kl_[row] = ratio - 1 - log_ratio;
    });
    for (Index row = 0; row < rows_.count; ++row) {
      const float change = values[row] - old_values_[row];
      const float error = change - advantages_[row];
      const float clipped_error = clamped(change, -value_range, value_range) - advantages_[row];
      const bool held = fabsf(clipped_error) > fabsf(error);
      values[row] = held ? 0 : value_weight * error;
      value_loss_[row] = 0.5F * (held ? clipped_error * clipped_error : error * error);
    }
  }

  const PpoLoss& loss_;
  HeadLayout head_;
  UpdateControl control_;
  Range rows_;
  alignas(64) std::array<Column, kMaxOutputs> outputs_, actions_, weights_;
  Column old_log_probabilities_, old_values_, advantages_, log_probabilities_, by_log_probability_;
  Column entropy_, policy_loss_, value_loss_, kl_, clipped_;
};

}  // namespace lockstep
