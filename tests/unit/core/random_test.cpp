#include "core/random.hpp"

#include <gtest/gtest.h>

#include <array>
#include <bit>
#include <set>

namespace lockstep {

// The known answers published with Random123.
TEST(Random, PhiloxGivesThePublishedAnswers) {
  using Four = std::array<std::uint32_t, 4>;
  EXPECT_EQ(std::bit_cast<Four>(philox({0, 0, 0, 0}, 0, 0)), (Four{0x6627e8d5, 0xe169c58d, 0xbc57ac4c, 0x9b00dbd8}));
  EXPECT_EQ(std::bit_cast<Four>(philox({0x243f6a88, 0x85a308d3, 0x13198a2e, 0x03707344}, 0xa4093822, 0x299f31d0)),
            (Four{0xd16cfe09, 0x94fdcceb, 0x5001e420, 0x24126ea1}));
}

TEST(Random, EveryPartOfTheKeyMatters) {
  constexpr Index kHigh = Index{1} << 32;
  std::set<std::uint32_t> firsts;
  for (Random random : {Random(1, Purpose::kActions, 0, 0), Random(2, Purpose::kActions, 0, 0),
                        Random(1 + kHigh, Purpose::kActions, 0, 0), Random(1, Purpose::kShuffle, 0, 0),
                        Random(1, Purpose::kActions, 1, 0), Random(1, Purpose::kActions, 0, 1),
                        Random(1, Purpose::kActions, 0, kHigh)}) {
    EXPECT_TRUE(firsts.insert(random.bits()).second);
  }
}

TEST(Random, NormalHasTheRightMoments) {
  constexpr int kDraws = 200'000;
  Random random(1, Purpose::kActions, 0, 0);
  std::array<double, 5> moments{};
  for (int i = 0; i < kDraws; ++i) {
    const double value = random.normal();
    for (std::size_t power = 1; power < moments.size(); ++power) moments.at(power) += std::pow(value, power) / kDraws;
  }
  EXPECT_NEAR(moments[1], 0, 0.01);
  EXPECT_NEAR(moments[2], 1, 0.015);
  EXPECT_NEAR(moments[4], 3, 0.1);
}

}  // namespace lockstep
