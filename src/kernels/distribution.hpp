#pragma once

#include <cmath>
#include <cstdint>

#include "core/random.hpp"
#include "kernels/observations.hpp"

namespace lockstep {

// Softmax over the legal options.
class Categorical {
 public:
  Categorical() = default;
  LOCKSTEP_HOST_DEVICE Categorical(DeviceSpan<const float> logits, DeviceSpan<const std::byte> mask)
      : logits_(logits), mask_(mask) {
    if (first_legal() == logits.size()) mask_ = {};  // as in a final observation: any option will do
    for (Index i = 0; i < logits.size(); ++i) {
      if (legal(i)) top_ = top_ > logits[i] ? top_ : logits[i];
    }
    float total = 0;
    float weighted = 0;
    for (Index i = 0; i < logits.size(); ++i) {
      if (!legal(i)) continue;
      const float shifted = logits[i] - top_;
      const float weight = expf(shifted);
      total += weight;
      weighted += weight * shifted;
    }
    log_total_ = logf(total);
    entropy_ = log_total_ - weighted / total;
  }

  LOCKSTEP_HOST_DEVICE Index mode() const {
    Index best = first_legal();
    for (Index i = best + 1; i < logits_.size(); ++i) best = legal(i) && logits_[i] > logits_[best] ? i : best;
    return best;
  }

  LOCKSTEP_HOST_DEVICE float entropy() const { return entropy_; }
  LOCKSTEP_HOST_DEVICE float log_probability(Index i) const { return logits_[i] - top_ - log_total_; }

  // KL(earlier || this), where both have one mask.
  LOCKSTEP_HOST_DEVICE float divergence_from(const Categorical& earlier) const {
    float sum = 0;
    for (Index i = 0; i < logits_.size(); ++i) {
      if (legal(i)) sum += expf(earlier.log_probability(i)) * (earlier.log_probability(i) - log_probability(i));
    }
    return sum;
  }

  LOCKSTEP_HOST_DEVICE Index sample(Random& random) const {
    float left = random.uniform();
    for (Index i = 0; i < logits_.size(); ++i) {
      if (legal(i)) left -= expf(log_probability(i));
      if (left < 0) return i;
    }
    return mode();  // rounding left some probability over
  }

  // The gradient of by_log_probability * log p(action) + by_entropy * entropy.
  LOCKSTEP_HOST_DEVICE void backward(Index action, float by_log_probability, float by_entropy,
                                     DeviceSpan<float> gradient) const {
    for (Index i = 0; i < logits_.size(); ++i) {
      const float log_p = log_probability(i);
      const float p = expf(log_p);
      gradient[i] =
          legal(i) ? by_log_probability * (static_cast<float>(i == action) - p) - by_entropy * p * (log_p + entropy_)
                   : 0;
    }
  }

 private:
  LOCKSTEP_HOST_DEVICE bool legal(Index i) const { return mask_.empty() || mask_[i] != std::byte{0}; }
  LOCKSTEP_HOST_DEVICE Index first_legal() const {
    Index i = 0;
    while (i < logits_.size() && !legal(i)) ++i;
    return i;
  }

  DeviceSpan<const float> logits_;
  DeviceSpan<const std::byte> mask_;
  float top_ = -INFINITY;
  float log_total_ = 0;
  float entropy_ = 0;
};

// Where one action head finds its numbers.
struct HeadLayout {
  std::int32_t size = 0;
  std::int32_t output = 0;    // first column of the network's action output: logits, or means
  std::int32_t action = 0;    // first column of an action row
  std::int32_t log_std = -1;  // first log deviation; -1 marks a discrete head
  std::int32_t mask = -1;     // offset in the observation record; -1 for none
  std::int32_t uses = -1;     // where its flags start, one for each option of the first head; -1 if it always counts
};

// What -1 and 1 stand for in one column of an action.
struct ActionRange {
  float middle = 0;
  float half = 1;
  bool bounded = false;  // by them
};

struct ActionScore {
  float log_probability = 0;
  float entropy = 0;
  Categorical first_head;  // if that is discrete, so that its softmax is not taken again
};

// The policy's distribution for a batch: independent heads, categorical or Gaussian.
struct ActionDistribution {
  static constexpr float kLogRootTwoPi = 0.918938533F;

  DeviceSpan<const HeadLayout> heads;
  DeviceSpan<const float> outputs;
  Index output_width = 0;
  Index action_width = 0;
  DeviceSpan<const float> log_std;
  Records records;
  DeviceSpan<const std::uint8_t> uses = {};

  // An argument counts only with the functions that take it.
  LOCKSTEP_HOST_DEVICE bool counts(const HeadLayout& head, DeviceSpan<const float> action) const {
    return head.uses < 0 || uses[head.uses + static_cast<Index>(action[0])] != 0;
  }

  LOCKSTEP_HOST_DEVICE Categorical categorical(Index row, const HeadLayout& head) const {
    return categorical(row, head, outputs.subspan(row * output_width, output_width));
  }
  LOCKSTEP_HOST_DEVICE Categorical categorical(Index row, const HeadLayout& head, DeviceSpan<const float> own) const {
    return {own.subspan(head.output, head.size),
            head.mask < 0 ? DeviceSpan<const std::byte>() : records[row].subspan(head.mask, head.size)};
  }

  // How many deviations number `i` of a Gaussian head's action lies from its mean.
  LOCKSTEP_HOST_DEVICE float distance(Index row, const HeadLayout& head, Index i,
                                      DeviceSpan<const float> action) const {
    return (action[head.action + i] - outputs[row * output_width + head.output + i]) * expf(-log_std[head.log_std + i]);
  }

  // A sample and its log-probability or, without `random`, the most likely action.
  LOCKSTEP_HOST_DEVICE float choose(Index row, Random* random, DeviceSpan<float> action) const {
    float log_probability = 0;
    for (Index h = 0; h < heads.size(); ++h) {
      const HeadLayout head = heads[h];
      if (!counts(head, action)) {
        action[head.action] = 0;
        continue;
      }
      if (head.log_std < 0) {
        const Categorical options = categorical(row, head);
        const Index option = random != nullptr ? options.sample(*random) : options.mode();
        action[head.action] = static_cast<float>(option);
        log_probability += options.log_probability(option);
        continue;
      }
      for (Index i = 0; i < head.size; ++i) {
        const float mean = outputs[row * output_width + head.output + i];
        action[head.action + i] = mean;
        if (random == nullptr) continue;
        const float deviation = expf(log_std[head.log_std + i]);
        action[head.action + i] += random->normal() * deviation;
        // Of the action as it was rounded, which is what learning will score.
        const float z = (action[head.action + i] - mean) / deviation;
        log_probability -= 0.5F * z * z + log_std[head.log_std + i] + kLogRootTwoPi;
      }
    }
    return log_probability;
  }

  LOCKSTEP_HOST_DEVICE ActionScore score(Index row, DeviceSpan<const float> action) const {
    ActionScore total;
    for (Index h = 0; h < heads.size(); ++h) {
      const HeadLayout head = heads[h];
      if (!counts(head, action)) continue;
      if (head.log_std < 0) {
        const Categorical options = categorical(row, head);
        total.log_probability += options.log_probability(static_cast<Index>(action[head.action]));
        total.entropy += options.entropy();
        if (h == 0) total.first_head = options;
        continue;
      }
      for (Index i = 0; i < head.size; ++i) {
        const float z = distance(row, head, i, action);
        total.log_probability -= 0.5F * z * z + log_std[head.log_std + i] + kLogRootTwoPi;
        total.entropy += 0.5F + log_std[head.log_std + i] + kLogRootTwoPi;
      }
    }
    return total;
  }

  // KL(earlier || this) of the heads that count in `action`, from the row's earlier outputs.
  LOCKSTEP_HOST_DEVICE float divergence_from(Index row, DeviceSpan<const float> action, DeviceSpan<const float> earlier,
                                             DeviceSpan<const float> earlier_log_std) const {
    float sum = 0;
    for (Index h = 0; h < heads.size(); ++h) {
      const HeadLayout head = heads[h];
      if (!counts(head, action)) continue;
      if (head.log_std < 0) {
        sum += categorical(row, head).divergence_from(categorical(row, head, earlier));
        continue;
      }
      for (Index i = 0; i < head.size; ++i) {
        const float shift = (earlier[head.output + i] - outputs[row * output_width + head.output + i]) *
                            expf(-log_std[head.log_std + i]);
        const float log_ratio = earlier_log_std[head.log_std + i] - log_std[head.log_std + i];
        sum += (exp_minus_one(clamped(2 * log_ratio, -80, 80)) + shift * shift) / 2 - log_ratio;
      }
    }
    return sum;
  }

  // This row's gradient of by_log_probability * log p(action) + by_entropy * entropy.
  LOCKSTEP_HOST_DEVICE void backward(Index row, DeviceSpan<const float> action, const ActionScore& score,
                                     float by_log_probability, float by_entropy, DeviceSpan<float> output_gradient,
                                     DeviceSpan<float> log_std_gradient) const {
    for (Index h = 0; h < heads.size(); ++h) {
      const HeadLayout head = heads[h];
      if (!counts(head, action)) {
        for (Index i = 0; i < head.size; ++i) output_gradient[head.output + i] = 0;
        continue;
      }
      if (head.log_std < 0) {
        const Categorical options = h == 0 ? score.first_head : categorical(row, head);
        options.backward(static_cast<Index>(action[head.action]), by_log_probability, by_entropy,
                         output_gradient.subspan(head.output, head.size));
        continue;
      }
      for (Index i = 0; i < head.size; ++i) {
        const float z = distance(row, head, i, action);
        output_gradient[head.output + i] = by_log_probability * z * expf(-log_std[head.log_std + i]);
        log_std_gradient[head.log_std + i] = by_log_probability * (z * z - 1) + by_entropy;
      }
    }
  }

  // Adds the gradient of `weight` times the squared distance by which each mean lies beyond its bounds. Out there
  // nearly all samples are clipped to the same action, so nothing else would bring it back.
  LOCKSTEP_HOST_DEVICE void add_bounds_gradient(Index row, DeviceSpan<const ActionRange> ranges, float weight,
                                                DeviceSpan<float> output_gradient) const {
    for (Index h = 0; h < heads.size(); ++h) {
      const HeadLayout head = heads[h];
      if (head.log_std < 0) continue;
      for (Index i = 0; i < head.size; ++i) {
        const float mean = outputs[row * output_width + head.output + i];
        if (ranges[head.action + i].bounded)
          output_gradient[head.output + i] += 2 * weight * (mean - clamped(mean, -1, 1));
      }
    }
  }
};

}  // namespace lockstep
