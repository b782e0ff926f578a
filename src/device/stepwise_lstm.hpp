#pragma once

#include <algorithm>

#include "device/device.hpp"

namespace lockstep {

// An LSTM from any device's products and kernels: one product for all inputs, then one and a kernel for each step.
// It is all in this header because the CUDA module, which does not link the runtime, uses it too.
class StepwiseLstm {
 public:
  StepwiseLstm(Device& device, const LstmCall& job)
      : device_(device),
        job_(job),
        rows_(job.sequences.rows),
        width_(job.width),
        gates_(job.kept.subspan(0, 4 * rows_ * width_)),
        cells_(job.kept.subspan(4 * rows_ * width_, rows_ * width_)),
        spare_(job.kept.subspan(5 * rows_ * width_, 3 * rows_ * width_)) {}

  void run() const { job_.pass == LstmCall::Pass::kBackward ? backward() : forward(); }

 private:
  // How many sequences have this step.
  Index running(Index step) const {
    const std::span<const std::int32_t> lengths = job_.sequences.lengths;
    return std::ranges::partition_point(lengths, [&](Index length) { return length > step; }) - lengths.begin();
  }

  template <class T>
  DeviceSpan<T> rows_of(DeviceSpan<T> all, Index first, Index count, Index widths = 1) const {
    return all.subspan(first * widths * width_, count * widths * width_);
  }

  void forward() const {
    device_.multiply({gates_, job_.input, job_.weights.input, rows_, 4 * width_, job_.inputs, false, true});
    DeviceSpan<const float> hidden = job_.first_hidden;
    DeviceSpan<const float> cell = job_.first_cell;
    for (Index step = 0, first = 0; first < rows_; ++step) {
      const Index count = running(step);
      const LstmStep kernel{rows_of(gates_, first, count, 4),
                            job_.weights.input_bias,
                            job_.weights.hidden_bias,
                            cell,
                            rows_of(cells_, first, count),
                            rows_of(job_.output, first, count),
                            count,
                            width_};
      device_.multiply({kernel.gates, hidden, job_.weights.hidden, count, 4 * width_, width_, false, true, true});
      device_.launch(kernel);
      hidden = kernel.hidden;
      cell = kernel.cell;
      first += count;
      if (const Index going_on = running(step + 1); job_.pass == LstmCall::Pass::kInfer && going_on < count) {
        device_.launch(Copy{rows_of(job_.last_cell, going_on, count - going_on), cell.from(going_on * width_)});
      }
    }
  }

  void backward() const {
    const Index sequences = job_.sequences.count();
    const DeviceSpan<float> earlier_hidden = rows_of(spare_, 0, rows_);
    const DeviceSpan<float> hidden_gradient = rows_of(spare_, rows_, sequences);
    const DeviceSpan<float> cell_gradient = rows_of(spare_, rows_ + sequences, sequences);
    device_.launch(Fill{rows_of(spare_, rows_, 2 * sequences), 0});
    for (Index step = job_.sequences.lengths.front() - 1, end = rows_; step >= 0; --step) {
      const Index count = running(step);
      const Index first = end - count;
      const Index earlier = step > 0 ? first - running(step - 1) : 0;
      const DeviceSpan<float> gates = rows_of(gates_, first, count, 4);
      device_.launch(LstmStepBackward{gates, step > 0 ? rows_of(cells_, earlier, count) : job_.first_cell,
                                      rows_of(cells_, first, count), rows_of(job_.output_gradient, first, count),
                                      hidden_gradient, cell_gradient, count, width_});
      device_.launch(Copy{rows_of(earlier_hidden, first, count),
                          step > 0 ? rows_of(job_.output, earlier, count) : job_.first_hidden});
      if (step > 0) device_.multiply({hidden_gradient, gates, job_.weights.hidden, count, width_, 4 * width_});
      end = first;
    }

    const LstmWeights<float>& sums = job_.weight_gradients;
    device_.multiply({sums.hidden, gates_, earlier_hidden, 4 * width_, width_, rows_, true, false, true});
    device_.multiply({sums.input, gates_, job_.input, 4 * width_, job_.inputs, rows_, true, false, true});
    const DeviceSpan<float> ones = spare_.subspan(0, rows_);
    device_.launch(Fill{ones, 1});
    for (const DeviceSpan<float> bias : {sums.input_bias, sums.hidden_bias}) {
      device_.multiply({bias, ones, gates_, 1, 4 * width_, rows_, false, false, true});
    }
    if (job_.input_gradient.empty()) return;
    device_.multiply({job_.input_gradient, gates_, job_.weights.input, rows_, job_.inputs, 4 * width_});
  }

  Device& device_;
  const LstmCall& job_;
  Index rows_;
  Index width_;
  DeviceSpan<float> gates_;
  DeviceSpan<float> cells_;
  DeviceSpan<float> spare_;
};

}  // namespace lockstep
