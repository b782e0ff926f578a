#pragma once

#include "kernels/actions.hpp"
#include "kernels/in_blocks.hpp"
#include "kernels/mlp_tile.hpp"
#include "kernels/ppo_loss.hpp"
#include "kernels/rollout.hpp"

// Whole passes of a small MLP as one kernel. They call the plain functors for all but the layers.
namespace lockstep {

struct MlpBlock {
  static constexpr int kThreads = Mlp::kThreads;
  using Shared = Mlp::Shared;
};

// From observation records to the outputs that are not empty and, if `choose` has actions, on to those.
struct MlpForward : MlpBlock {
  Mlp mlp;
  LoadObservations load;
  DeviceSpan<float> action_outputs;
  int action_width = 0;
  DeviceSpan<float> values;
  ChooseActions choose;

  Index blocks() const { return divide_up(load.records.count, mlp.tile_rows); }

  template <class Threads>
  LOCKSTEP_HOST_DEVICE void run(Index block, Mlp::Shared& shared, Threads threads) const {
    const MlpTile<Threads> tile(mlp, shared, threads, block, load.records.count);
    tile.load_inputs(load);
    tile.forward((action_outputs.empty() ? 0 : MlpLayer::kForActions) | (values.empty() ? 0 : MlpLayer::kForValues));
    tile.store_outputs(action_outputs, action_width, values);
    if (!choose.actions.empty()) tile.for_each_row([&](Index row) { choose(row, 0); });
  }
};

// Forward, loss and backward. Each block adds up the gradients of its own tiles, and SumColumns then adds up the
// blocks.
struct MlpPpoGradient : MlpBlock {
  Mlp mlp;
  ChooseSamples samples;
  LoadObservations load;
  DeviceSpan<float> action_outputs;  // which the loss reads
  DeviceSpan<float> values;
  PpoLoss loss;
  DeviceSpan<float> block_totals;  // [blocks, totals_size]: gradients laid out as the parameters, then loss statistics
  Index totals_size = 0;
  Index log_std_offset = 0;
  // If given, a CPU does the work in a way of its own. It takes the records as they have been chosen, and adds to one
  // block.
  DeviceSpan<float> cpu_scratch = {};

  LOCKSTEP_HOST_DEVICE Index blocks() const { return block_totals.size() / totals_size; }

  template <class Threads>
  LOCKSTEP_HOST_DEVICE void run(Index block, Mlp::Shared& shared, Threads threads) const {
    const DeviceSpan<float> totals = block_totals.subspan(block * totals_size, totals_size);
    const auto action_width = static_cast<int>(loss.distribution.output_width);
    const Index stride = blocks();
    for (Index number = block; number * mlp.tile_rows < load.records.count; number += stride) {
      const MlpTile<Threads> tile(mlp, shared, threads, number, load.records.count);
      const bool accumulate = number != block;
      tile.for_each_row([&](Index row) { samples(0, row); });
      tile.load_inputs(load);
      tile.forward(MlpLayer::kForActions | MlpLayer::kForValues);
      tile.store_outputs(action_outputs, action_width, values);
      tile.for_each_row([&](Index row) { loss.of_row(row); });
      threads.for_each([&](int thread) {
        tile.sum_columns(thread, totals.subspan(log_std_offset, loss.distribution.log_std.size()),
                         loss.log_std_gradient, accumulate);
        tile.sum_columns(thread, totals.from(totals_size - kLossStatsWidth), loss.row_stats, accumulate);
      });
      tile.backward(loss.output_gradient, action_width, loss.value_gradient, totals, accumulate);
    }
  }
};

}  // namespace lockstep
