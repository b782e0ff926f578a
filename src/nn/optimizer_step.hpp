#pragma once

#include <vector>

#include "device/captured_graph.hpp"
#include "nn/optimizer.hpp"

namespace lockstep {

// The last stage of an update, for one network or for two of which neither steps if one cannot.
class OptimizerStep {
 public:
  struct Part {
    Optimizer* optimizer;
    const Backward* reduced;
  };

  explicit OptimizerStep(std::vector<Part> parts) : parts_(std::move(parts)) {}

  // Takes real steps to check the recording, so it comes before there is any state, and leaves zeros.
  void record(Device& device, GraphCapturer& capturer);
  void run(Device& device) const {
    captured_.run(device, [&] { queue(device); });
  }

 private:
  void queue(Device& device) const;
  void fill_state(Device& device, float value) const;

  std::vector<Part> parts_;
  CapturedGraph captured_;
};

}  // namespace lockstep
