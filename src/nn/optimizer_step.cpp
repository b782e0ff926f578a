#include "nn/optimizer_step.hpp"

namespace lockstep {

void OptimizerStep::queue(Device& device) const {
  for (const auto& [optimizer, reduced] : parts_) optimizer->decide(device, *reduced);
  if (parts_.size() > 1) device.launch(PropagateHalt{parts_[0].optimizer->control_, parts_[1].optimizer->control_});
  for (const auto& [optimizer, reduced] : parts_) optimizer->step(device, *reduced);
}

void OptimizerStep::fill_state(Device& device, float value) const {
  for (const auto& [own, reduced] : parts_) {
    for (const DeviceSpan<float> state : {own->parameters_, own->first_moment_, own->second_moment_, reduced->totals()})
      device.launch(Fill{state, value});
    device.launch(Fill{own->bias_corrections_.as<float>(), 0});
  }
}

void OptimizerStep::record(Device& device, GraphCapturer& capturer) {
  if (!capturer.is_enabled()) return;
  GraphCapturer::Trial trial{"the optimiser's step", [&] { queue(device); }, {}};
  for (const Part& part : parts_) {
    const Optimizer& own = *part.optimizer;
    trial.results.insert(trial.results.end(), {own.parameters_.as<std::byte>(), own.first_moment_.as<std::byte>(),
                                               own.second_moment_.as<std::byte>(),
                                               own.bias_corrections_.as<std::byte>(), own.control_.as<std::byte>()});
  }
  trial.prepare = [&] {
    fill_state(device, 0.5F);
    for (const Part& part : parts_) {
      device.launch(Fill{part.reduced->loss_stats().subspan(kKlStat, 1), 0});
      part.optimizer->begin(device, {.learning_rate = 0.1F});
    }
  };
  capturer.warm_up(device, captured_, trial);
  fill_state(device, 0);
}

}  // namespace lockstep
