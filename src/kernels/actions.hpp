#pragma once

#include "kernels/distribution.hpp"
#include "kernels/q_loss.hpp"
#include "kernels/squashed_gaussian.hpp"

// Kernels that turn a network's outputs into actions, a row at a time.
namespace lockstep {

// Which random numbers a batch of rows explores with.
struct RandomKey {
  std::uint64_t seed = 0;
  Index first_row = 0;  // in the whole job
  Index step = 0;
  DeviceSpan<const Index> step_on_device =
      {};  // its first number takes the place of `step`, so that a graph serves any

  LOCKSTEP_HOST_DEVICE Index current_step() const { return step_on_device.empty() ? step : step_on_device[0]; }
  LOCKSTEP_HOST_DEVICE Random of_row(Index row) const {
    return {seed, Purpose::kActions, first_row + row, current_step()};
  }
};

// Samples actions, or takes the most likely ones.
struct ChooseActions {
  ActionDistribution distribution;
  RandomKey key;
  DeviceSpan<float> actions;
  DeviceSpan<float> log_probabilities;  // of the samples; may be empty
  bool samples = false;
  bool keeps_outputs = false;  // each row's follow its log-probability

  Extent extent() const { return {distribution.records.count, 1}; }
  LOCKSTEP_HOST_DEVICE void operator()(Index row, Index /*column*/) const {
    const DeviceSpan<float> action = actions.subspan(row * distribution.action_width, distribution.action_width);
    if (!samples) {
      distribution.choose(row, nullptr, action);
      return;
    }
    Random random = key.of_row(row);
    const float log_probability = distribution.choose(row, &random, action);
    if (log_probabilities.empty()) return;
    const Index kept = keeps_outputs ? distribution.output_width : 0;
    const DeviceSpan<float> own = log_probabilities.subspan(row * (1 + kept), 1 + kept);
    own[0] = log_probability;
    for (Index i = 0; i < kept; ++i) own[1 + i] = distribution.outputs[row * kept + i];
  }
};

// Falls linearly, and then stays.
struct EpsilonSchedule {
  double initial = 0;
  double last = 0;
  double steps = 1;  // of each slot

  LOCKSTEP_HOST_DEVICE double at(Index step) const {
    const double share = static_cast<double>(step) / steps;
    return share < 1 ? initial + (last - initial) * share : last;
  }
};

// How a policy explores, beside sampling from a distribution.
struct ActionNoise {
  float stddev = 0;              // of a deterministic policy's first slot
  double random_share = 0;       // of its steps, which take a uniform action
  float stddev_per_slot = 0;     // added for each further one
  EpsilonSchedule epsilon = {};  // of a policy of Q values
  Index uniform_steps = 0;       // each slot's first, which take uniform actions
};

// Actions stay within [-1, 1].
struct AddActionNoise {
  DeviceSpan<float> actions;
  DeviceSpan<const float> outputs;
  Index width = 0;
  ActionNoise noise;
  RandomKey key;

  Extent extent() const { return {outputs.size() / width, 1}; }
  LOCKSTEP_HOST_DEVICE void operator()(Index row, Index /*column*/) const {
    Random random = key.of_row(row);
    const bool is_uniform = random.uniform() < noise.random_share || key.current_step() < noise.uniform_steps;
    const float stddev = noise.stddev + noise.stddev_per_slot * static_cast<float>(key.first_row + row);
    for (Index at = row * width; at < (row + 1) * width; ++at) {
      const float action = is_uniform ? 2 * random.uniform() - 1 : outputs[at] + stddev * random.normal();
      actions[at] = clamped(action, -1, 1);
    }
  }
};

// A sample, or the tanh of the mean.
struct ChooseSquashedActions {
  SquashedGaussian distribution;
  RandomKey key;
  DeviceSpan<float> actions;
  bool samples = false;
  Index uniform_steps = 0;

  Extent extent() const { return {distribution.rows(), 1}; }
  LOCKSTEP_HOST_DEVICE void operator()(Index row, Index /*column*/) const {
    Random random = key.of_row(row);
    const bool is_uniform = samples && key.current_step() < uniform_steps;
    for (Index i = 0; i < distribution.width; ++i) {
      float& action = actions[row * distribution.width + i];
      if (is_uniform) {
        action = 2 * random.uniform() - 1;
        continue;
      }
      const float noise = samples ? expf(distribution.log_std(row, i)) * random.normal() : 0;
      action = Tanh::of(distribution.mean(row, i) + noise);
    }
  }
};

// The columns that ChooseEpsilonGreedy writes for each row, beside its action.
inline constexpr Index kGreedyActionColumn = 0;
inline constexpr Index kMaxQColumn = 1;
inline constexpr Index kTakenQColumn = 2;
inline constexpr Index kQOutputWidth = 3;

// The best legal action or, with the row's probability epsilon, a uniform legal one.
struct ChooseEpsilonGreedy {
  LegalActions legal;
  DeviceSpan<const float> advantages;
  DeviceSpan<const float> state_values;  // if empty, the advantages are the Q values
  DeviceSpan<const float> epsilons;      // if empty, `noise` gives one for all rows
  RandomKey key;
  DeviceSpan<float> actions;
  DeviceSpan<float> q_outputs;  // may be empty
  ActionNoise noise = {};

  LOCKSTEP_HOST_DEVICE double epsilon_of(Index row) const {
    if (!epsilons.empty()) return epsilons[row];
    return key.current_step() < noise.uniform_steps ? 1 : noise.epsilon.at(key.current_step());
  }

  Extent extent() const { return {legal.records.count, 1}; }
  LOCKSTEP_HOST_DEVICE void operator()(Index row, Index /*column*/) const {
    const DeviceSpan<const float> own = advantages.subspan(row * legal.actions, legal.actions);
    const ActionMask mask = legal.of(row);
    float sum = 0;
    for (Index i = 0; i < legal.actions; ++i) sum += mask.allows(i) ? own[i] : 0;
    // As in DuelingValues.
    const float offset = state_values.empty() ? 0 : state_values[row] - sum / static_cast<float>(legal.actions);

    Random random = key.of_row(row);
    const bool explores = random.uniform() < epsilon_of(row);
    Index best = 0;
    Index drawn = 0;
    Index legal_so_far = 0;
    for (Index i = 0; i < legal.actions; ++i) {
      if (!mask.allows(i)) continue;
      if (++legal_so_far == 1 || own[i] + offset > own[best] + offset) best = i;
      if (explores && random.below(legal_so_far) == 0) drawn = i;
    }
    const Index taken = explores ? drawn : best;
    actions[row] = static_cast<float>(taken);
    if (q_outputs.empty()) return;
    q_outputs[row * kQOutputWidth + kGreedyActionColumn] = static_cast<float>(best);
    q_outputs[row * kQOutputWidth + kMaxQColumn] = own[best] + offset;
    q_outputs[row * kQOutputWidth + kTakenQColumn] = own[taken] + offset;
  }
};

}  // namespace lockstep
