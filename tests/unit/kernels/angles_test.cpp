#include "kernels/tasks/angles.hpp"

#include <gtest/gtest.h>

#include "core/random.hpp"

namespace lockstep {

TEST(Angles, MatchTheCLibrary) {
  Random random(1, Purpose::kSelfCheck, 0, 0);
  for (int i = 0; i < 100'000; ++i) {
    // Every tenth lies next to a multiple of a quarter turn, where one of the two is nearly 0.
    const double drawn = random.between(-1, 1) * std::pow(10, random.between(-8, 6));
    const double angle = i % 10 == 0 ? std::round(drawn / 2) * (std::numbers::pi / 2) : drawn;
    const auto two_ulps = [](double value) { return 2 * (std::nextafter(std::abs(value), 2) - std::abs(value)); };
    const SineCosine found(angle);
    ASSERT_NEAR(found.sine, std::sin(angle), two_ulps(std::sin(angle))) << angle;
    ASSERT_NEAR(found.cosine, std::cos(angle), two_ulps(std::cos(angle))) << angle;
    ASSERT_EQ(within_half_turn(drawn), std::remainder(drawn, 2 * std::numbers::pi)) << drawn;
  }
  EXPECT_TRUE(std::isnan(SineCosine(INFINITY).sine));
}

}  // namespace lockstep
