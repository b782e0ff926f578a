#pragma once

#include <array>
#include <cstdint>
#include <cstring>

#include "core/random.hpp"
#include "kernels/activation.hpp"
#include "kernels/ending.hpp"
#include "kernels/optimizer.hpp"

// Rollout arrays are [steps, slots], so sample number = step * slots + slot.
namespace lockstep {

// Copies some slots' part of one step into a rollout array.
template <class T>
struct StoreStep {
  using Element = T;

  DeviceSpan<T> steps;  // starts at the first of the slots
  Index stride = 0;
  DeviceSpan<const Index> step;  // one number
  DeviceSpan<const T> values;

  Extent extent() const { return {1, values.size()}; }
  LOCKSTEP_HOST_DEVICE void operator()(Index /*row*/, Index i) const { apply(steps[step[0] * stride + i], values[i]); }
  LOCKSTEP_HOST_DEVICE static void apply(T& to, T from) { to = from; }
  template <class Visit>
  LOCKSTEP_HOST_DEVICE void visit_operands(Index /*row*/, Visit visit) const {
    visit(steps.from(step[0] * stride), values);
  }
};

// target[places[i]] = values[i], where the place is not -1
struct Scatter {
  DeviceSpan<float> target;
  DeviceSpan<const Index> places;
  DeviceSpan<const float> values;

  Extent extent() const { return {1, places.size()}; }
  LOCKSTEP_HOST_DEVICE void operator()(Index /*row*/, Index i) const {
    if (places[i] >= 0) target[places[i]] = values[i];
  }
};

// Copies each row to the place that it has in a larger array, or from there. A place of -1 leaves the row alone.
struct MoveRows {
  static constexpr Bytes kPiece = 16;

  DeviceSpan<std::byte> rows;
  DeviceSpan<std::byte> all;
  DeviceSpan<const Index> places;
  Bytes width = 0;
  bool gathers = false;

  Extent extent() const { return {places.size(), divide_up(width, kPiece)}; }
  LOCKSTEP_HOST_DEVICE void operator()(Index row, Index piece) const {
    if (places[row] < 0) return;
    const Bytes first = piece * kPiece;
    std::byte* own = &rows[row * width + first];
    std::byte* other = &all[places[row] * width + first];
    std::byte* target = gathers ? own : other;
    const std::byte* source = gathers ? other : own;
    if (first + kPiece <= width) {
      memcpy(target, source, kPiece);
      return;
    }
    for (Bytes i = 0; i < width - first; ++i) target[i] = source[i];
  }
};

// Generalised advantage estimation, backwards through each slot's steps.
struct EstimateAdvantages {
  DeviceSpan<float> advantages;
  DeviceSpan<const float> rewards;
  DeviceSpan<const Ending> endings;
  DeviceSpan<const float> values;        // one more step than the rest
  DeviceSpan<const float> final_values;  // of the true last observation, where truncated
  Index slots = 0;
  float gamma = 0;
  float lambda = 0;
  float reward_scale = 1;
  float reward_clip = 0;
  // If given, [slots, kSums]: of the advantages and their squares, and of the returns and theirs.
  DeviceSpan<double> sums = {};

  static constexpr Index kSums = 4;

  Extent extent() const { return {slots, 1}; }
  LOCKSTEP_HOST_DEVICE void operator()(Index slot, Index /*column*/) const {
    float advantage = 0;
    std::array<double, kSums> own = {};
    for (Index at = advantages.size() - slots + slot; at >= 0; at -= slots) {
      if (endings[at] == Ending::kPadding) {
        advantages[at] = 0;
        continue;
      }
      float next_value = values[at + slots];
      if (endings[at] != Ending::kNone) {
        advantage = 0;
        next_value = endings[at] == Ending::kTruncated ? final_values[at] : 0;
      }
      const float reward = clamped(rewards[at] * reward_scale, -reward_clip, reward_clip);
      advantage = reward + gamma * next_value - values[at] + gamma * lambda * advantage;
      advantages[at] = advantage;
      const double error = advantage;
      const double target = error + values[at];
      own = {own[0] + error, own[1] + error * error, own[2] + target, own[3] + target * target};
    }
    for (Index i = 0; i < kSums && !sums.empty(); ++i) sums[slot * kSums + i] = own[i];
  }
};

// Shuffles each slot's steps, once per epoch, into order[epoch, position, slot]. A minibatch is a run of positions,
// so it takes an equal slice of every slot and holds the same samples on any number of ranks. Steps stay together in
// runs of `run_length`.
struct ShuffleSteps {
  DeviceSpan<std::int32_t> order;
  Index epochs = 0;
  Index steps = 0;
  Range slots;
  std::uint64_t seed = 0;
  Index iteration = 0;
  Index run_length = 1;

  Extent extent() const { return {epochs, slots.count}; }
  LOCKSTEP_HOST_DEVICE void operator()(Index epoch, Index slot) const {
    Random random(seed, Purpose::kShuffle, slots.first + slot, iteration * epochs + epoch);
    const DeviceSpan<std::int32_t> column = order.from(epoch * steps * slots.count + slot);
    for (Index first = 0; first < steps; first += run_length) {
      const Index other = random.below(first / run_length + 1) * run_length;
      for (Index i = 0; i < run_length; ++i) {
        column[(first + i) * slots.count] = column[(other + i) * slots.count];
        column[(other + i) * slots.count] = static_cast<std::int32_t>(first + i);
      }
    }
  }
};

// The shuffled samples of all epochs, one minibatch after another.
struct Minibatches {
  DeviceSpan<const std::int32_t> order;
  Index slots = 0;
  Index rows = 0;  // in each, on this rank

  LOCKSTEP_HOST_DEVICE Index sample(Index minibatch, Index row) const {
    return order[minibatch * rows + row] * slots + row % slots;
  }
};

// Partial sums, sums of squares and counts of each minibatch's advantages: sums[minibatch, partial, 3].
struct SumAdvantages {
  DeviceSpan<double> sums;
  DeviceSpan<const float> advantages;
  Minibatches minibatches;
  Index partials = 0;
  DeviceSpan<const Ending> endings = {};  // if there may be padding

  Extent extent() const { return {sums.size() / (3 * partials), partials}; }
  LOCKSTEP_HOST_DEVICE void operator()(Index minibatch, Index partial) const {
    double sum = 0;
    double squares = 0;
    Index count = 0;
    for (Index row = partial; row < minibatches.rows; row += partials) {
      const Index sample = minibatches.sample(minibatch, row);
      if (is_padding(endings, sample)) continue;
      const double advantage = advantages[sample];
      sum += advantage;
      squares += advantage * advantage;
      ++count;
    }
    const Index at = 3 * (minibatch * partials + partial);
    sums[at] = sum;
    sums[at + 1] = squares;
    sums[at + 2] = static_cast<double>(count);
  }
};

// The sample numbers of some rows of the current minibatch.
struct ChooseSamples {
  DeviceSpan<Index> chosen;
  Minibatches minibatches;
  Index first_row = 0;
  DeviceSpan<const UpdateControl> control;

  Extent extent() const { return {1, chosen.size()}; }
  LOCKSTEP_HOST_DEVICE void operator()(Index /*row*/, Index i) const {
    chosen[i] = minibatches.sample(control[0].attempted, first_row + i);
  }
};

// The same for a recurrent policy: one slice of each of some slots, step after step, and where episodes start in them.
struct ChooseSlices {
  DeviceSpan<Index> chosen;  // [slice, slots.count]
  DeviceSpan<std::uint8_t> resets;
  DeviceSpan<Index> first_states;  // of each slice: a row of the trajectory's recurrent states
  Minibatches minibatches;
  Range slots;
  DeviceSpan<const Ending> endings;
  DeviceSpan<const UpdateControl> control;

  Extent extent() const { return {chosen.size() / slots.count, slots.count}; }
  LOCKSTEP_HOST_DEVICE void operator()(Index step, Index i) const {
    const Index slot = slots.first + i;
    const Index sample = minibatches.sample(control[0].attempted, step * minibatches.slots + slot);
    chosen[step * slots.count + i] = sample;
    resets[step * slots.count + i] = step > 0 && endings[sample - minibatches.slots] != Ending::kNone ? 1 : 0;
    if (step == 0) first_states[i] = sample / minibatches.rows * minibatches.slots + slot;
  }
};

}  // namespace lockstep
