#pragma once

#include "nn/optimizer.hpp"

namespace lockstep {

// What off-policy learning keeps for a network: its gradient, its optimiser and its target.
struct TrainState {
  TrainState(const MemoryScope& memory, const Network& trained, const OptimizerSettings& settings)
      : network(trained),
        backward(memory, trained),
        optimizer(memory, trained, settings),
        target(trained.layout().declare_saved(memory, "target")) {}

  // A rate of 1 makes the target a copy.
  void update_target(Device& device, double rate) const {
    device.launch(PolyakUpdate{target, network.parameters(), static_cast<float>(rate)});
  }

  const Network& network;
  Backward backward;
  Optimizer optimizer;
  DeviceSpan<float> target;
};

}  // namespace lockstep
