#include "nn/optimizer_step.hpp"

#include <gtest/gtest.h>

#include <deque>

#include "unit/device/backends.hpp"

namespace lockstep {

TEST_P(Backend, NetworksOfOneOptimizerStepMoveTogetherOrNotAtAll) {
  Graph graph;
  graph.add_dense("out", graph.add({.name = "in", .width = 2}), 1);
  std::deque<Network> networks;
  std::deque<TrainState> states;
  for (int i = 0; i < 3; ++i) {
    networks.emplace_back(bench().memory(), graph, std::vector<FreeParameter>(), WorkspaceLimits{1});
    states.emplace_back(bench().memory(), "", networks.back(), OptimizerSettings{}, false);
  }
  // Which networks' parameters change, when network `spoiled` has a NaN in its gradient.
  const auto moved_by = [&](const OptimizerStep& step, Index spoiled) {
    for (Index i = 0; i < 3; ++i) {
      device().launch(Fill{networks[i].parameters(), 0});
      device().launch(Fill{states[i].backward.totals(), i == spoiled ? NAN : 1});
      states[i].optimizer.begin(device(), {.learning_rate = 0.1F});
    }
    step.run(device());
    std::vector<bool> moved(3);
    for (Index i = 0; i < 3; ++i) moved[i] = bench().get(networks[i].parameters()).front() != 0;
    return moved;
  };
  const OptimizerStep all({&states.at(0), &states.at(1), &states.at(2)});
  const OptimizerStep critics({&states.at(1), &states.at(2)});
  EXPECT_EQ(moved_by(all, -1), std::vector({true, true, true}));
  EXPECT_EQ(moved_by(critics, 0), std::vector({false, true, true}));
  for (Index spoiled = 0; spoiled < 3; ++spoiled) EXPECT_EQ(moved_by(all, spoiled), std::vector({false, false, false}));
}

}  // namespace lockstep
