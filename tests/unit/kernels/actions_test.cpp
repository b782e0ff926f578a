#include <gtest/gtest.h>

#include "unit/device/backends.hpp"

namespace lockstep {

TEST_P(Backend, EpsilonGreedyExploresEvenlyAmongLegalActions) {
  constexpr Index kRows = 20'000;
  std::vector<float> advantages;
  std::vector<std::byte> masks;
  for (Index row = 0; row < kRows; ++row) {
    advantages.insert(advantages.end(), {1, 9, 3, 0});
    masks.insert(masks.end(), {std::byte{1}, std::byte{0}, std::byte{1}, std::byte{1}});
  }
  const ChooseEpsilonGreedy choice{.legal = {{bench().put(masks), 4, kRows}, 4, 0},
                                   .advantages = bench().put(advantages),
                                   .state_values = bench().put(std::vector<float>(kRows, 10)),
                                   .epsilons = bench().put(std::vector<float>(kRows, 0.3F)),
                                   .key = {1},
                                   .actions = bench().put(std::vector<float>(kRows)),
                                   .q_outputs = bench().put(std::vector<float>(kRows * kQOutputWidth))};
  device().launch(choice);
  const std::vector<float> actions = bench().get(choice.actions);
  const std::vector<float> outputs = bench().get(choice.q_outputs);
  std::array<double, 4> shares{};
  for (Index row = 0; row < kRows; ++row) {
    const auto action = static_cast<std::size_t>(actions[row]);
    shares.at(action) += 1.0 / kRows;
    // The mean advantage is 1, with 0 for the illegal action.
    const std::array wanted = {2.F, 10 + 3 - 1.F, 10 + advantages[action] - 1};
    ASSERT_TRUE(std::ranges::equal(std::span(outputs).subspan(row * kQOutputWidth, kQOutputWidth), wanted));
  }
  EXPECT_EQ(shares[1], 0);
  EXPECT_NEAR(shares[0], 0.1, 0.01);
  EXPECT_NEAR(shares[3], 0.1, 0.01);
}

TEST_P(Backend, ActionNoiseMixesAGaussianWithUniformActions) {
  constexpr Index kRows = 40'000;
  const AddActionNoise kernel{
      bench().put(std::vector<float>(kRows)), bench().put(std::vector<float>(kRows, 0.5F)), 1, {0.1F, 0.25}, {1}};
  device().launch(kernel);
  double mean = 0;
  double mean_square = 0;
  for (const float action : bench().get(kernel.actions)) {
    ASSERT_LE(std::abs(action), 1);
    mean += action / kRows;
    mean_square += action * action / kRows;
  }
  EXPECT_NEAR(mean, 0.75 * 0.5, 0.006);
  EXPECT_NEAR(mean_square, 0.75 * (0.25 + 0.01) + 0.25 / 3, 0.004);
}

}  // namespace lockstep
