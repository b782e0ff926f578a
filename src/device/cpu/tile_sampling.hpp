#pragma once

#include <algorithm>
#include <array>
#include <utility>

#include "kernels/actions.hpp"
#include "kernels/vector_math.hpp"

namespace lockstep {

// ChooseActions for a policy with one head and no mask, in loops over a few rows that vectorise. It takes the same
// random numbers, and a row's result does not depend on the others or on the width of the vectors.
template <Index kRows>
class TileSampling {
 public:
  static constexpr Index kMaxOptions = 32;

  static bool suits(const ChooseActions& kernel) {
    if (!kernel.samples || kernel.distribution.heads.size() != 1) return false;
    const HeadLayout head = kernel.distribution.heads[0];
    return head.log_std >= 0 || (head.mask < 0 && head.size <= kMaxOptions);
  }

  TileSampling(const ChooseActions& kernel, Range rows)
      : kernel_(kernel), rows_(rows), size_(kernel.distribution.heads[0].size) {}

  void run() {
    kernel_.distribution.heads[0].log_std < 0 ? sample_options() : sample_numbers();
    if (kernel_.log_probabilities.empty()) return;
    const Index kept = kernel_.keeps_outputs ? kernel_.distribution.output_width : 0;
    for (Index row = rows_.first; row < rows_.end(); ++row) {
      kernel_.log_probabilities[row * (1 + kept)] = log_probabilities_[row - rows_.first];
      for (Index i = 0; i < kept; ++i)
        kernel_.log_probabilities[row * (1 + kept) + 1 + i] = kernel_.distribution.outputs[row * kept + i];
    }
  }

 private:
  using Column = std::array<float, kRows>;

  template <class Body>
  static void for_rows(Body body) {
#pragma GCC unroll 1  // or it is unrolled before it can be vectorised
    for (int row = 0; row < kRows; ++row) body(row);
  }

  // Rows past the end repeat the last.
  Column outputs(Index i) const {
    Column column;
    const ActionDistribution& distribution = kernel_.distribution;
    for (Index row = 0; row < kRows; ++row)
      column[row] =
          distribution.outputs[(rows_.first + std::min(row, rows_.count - 1)) * distribution.output_width + i];
    return column;
  }

  void write_actions(Index i, const Column& actions) const {
    for (Index row = 0; row < rows_.count; ++row)
      kernel_.actions[(rows_.first + row) * kernel_.distribution.action_width + i] = actions[row];
  }

  // Each row's numbers from 4 * `block` on.
  std::array<Column, 4> uniforms(Index block) const {
    const RandomKey key{kernel_.key.seed, kernel_.key.first_row + rows_.first, kernel_.key.current_step()};
    std::array<Column, 4> drawn;  // NOLINT(*-member-init): all is written
    for_rows([&](int row) {
      const Words words = key.of_row(row).block(static_cast<std::uint32_t>(block));
      drawn[0][row] = Random::uniform_from(words.a);
      drawn[1][row] = Random::uniform_from(words.b);
      drawn[2][row] = Random::uniform_from(words.c);
      drawn[3][row] = Random::uniform_from(words.d);
    });
    return drawn;
  }

  void sample_options() {
    std::array<Column, kMaxOptions> logits;   // NOLINT(*-member-init): written before they are read
    std::array<Column, kMaxOptions> weights;  // NOLINT(*-member-init): likewise
    for (Index i = 0; i < size_; ++i) logits[i] = outputs(i);
    Column top = logits[0];
    Column chosen = {};  // the mode, which stays if rounding leaves some probability over
    for (Index i = 1; i < size_; ++i) {
      for_rows([&, option = static_cast<float>(i)](int row) {
        chosen[row] = logits[i][row] > top[row] ? option : chosen[row];
        top[row] = logits[i][row] > top[row] ? logits[i][row] : top[row];
      });
    }
    Column total = {};
    for (Index i = 0; i < size_; ++i) {
      for_rows([&](int row) {
        const float shifted = logits[i][row] -= top[row];
        total[row] += weights[i][row] = shifted < -80 ? 0 : exp_of(clamped(shifted, -80, 0));
      });
    }
    Column left = uniforms(0)[0];
    for_rows([&](int row) { left[row] *= total[row]; });
    for (Index i = 0; i < size_; ++i) {
      for_rows([&, option = static_cast<float>(i)](int row) {
        const float before = std::exchange(left[row], left[row] - weights[i][row]);
        const float earlier = chosen[row];
        chosen[row] = before < 0 ? earlier : left[row] < 0 ? option : earlier;
        const float shifted = logits[i][row];
        log_probabilities_[row] = chosen[row] == option ? shifted : log_probabilities_[row];
      });
    }
    // The second term is NaN if a logit was, which log_of() would hide.
    for_rows([&](int row) { log_probabilities_[row] -= log_of(total[row]) + 0 * total[row]; });
    write_actions(0, chosen);
  }

  void sample_numbers() {
    std::array<Column, 4> drawn = {};
    for (Index i = 0; i < size_; ++i) {
      if (i % 2 == 0) drawn = uniforms(i / 2);
      const Column radii = drawn[i % 2 * 2];
      const Column turns = drawn[i % 2 * 2 + 1];
      const float log_std = kernel_.distribution.log_std[i];
      const float deviation = expf(log_std);
      Column actions = outputs(i);
      for_rows([&](int row) {
        const float mean = actions[row];
        actions[row] += sqrtf(-2 * log_of(radii[row])) * cos_of_turns(turns[row]) * deviation;
        const float z = (actions[row] - mean) / deviation;
        log_probabilities_[row] -= 0.5F * z * z + log_std + ActionDistribution::kLogRootTwoPi;
      });
      write_actions(i, actions);
    }
  }

  const ChooseActions& kernel_;
  Range rows_;
  Index size_;
  Column log_probabilities_ = {};
};

}  // namespace lockstep
