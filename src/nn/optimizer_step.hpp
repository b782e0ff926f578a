#pragma once

#include <vector>

#include "device/captured_graph.hpp"
#include "nn/train_state.hpp"

namespace lockstep {

// Steps the optimisers of some networks together. If one's gradient is not finite, none of them steps.
class OptimizerStep {
 public:
  explicit OptimizerStep(std::vector<TrainState*> networks) : networks_(std::move(networks)) {}

  const std::vector<TrainState*>& networks() const { return networks_; }
  // Takes real steps to check the graph, so it comes before there is any state, and leaves zeros.
  void capture(Device& device, GraphCapturer& capturer);
  void run(Device& device) const {
    graph_.run(device, [&] { queue(device); });
  }

 private:
  void queue(Device& device) const;
  void fill_state(Device& device, float value) const;

  std::vector<TrainState*> networks_;
  CapturedGraph graph_;
};

}  // namespace lockstep
