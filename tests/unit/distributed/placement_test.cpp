#include "distributed/placement.hpp"

#include <gtest/gtest.h>

#include "distributed/cores.hpp"

namespace lockstep {

TEST(Placement, RanksWrapRoundTheGpusTheyAllSee) {
  EXPECT_EQ(choose_gpus(std::vector(5, std::vector<std::string>{"a", "b"})), (std::vector<Index>{0, 1, 0, 1, 0}));
}

TEST(Placement, RanksThatSeeDifferentListsStillSpreadOut) {
  EXPECT_EQ(choose_gpus({{"a", "b"}, {"b", "a"}}), (std::vector<Index>{0, 0}));
  EXPECT_EQ(choose_gpus({{"a", "b"}, {"a"}}), (std::vector<Index>{1, 0}));
  EXPECT_EQ(choose_gpus({{"a", "b"}, {"c", "d"}}), (std::vector<Index>{0, 0}));
}

TEST(Cores, OverlappingMasksAreShared) {
  EXPECT_EQ(share_cores({"11111111", "11111111", "11111111"}, 0, 8, {}).own, 2);
  EXPECT_EQ(share_cores({"1111", "1111", "00001111"}, 2, 8, {}).own, 4);
  EXPECT_EQ(share_cores({"11111111", "11111111"}, 0, 8, 4.5).own, 2);
  const CoreShare pinned = share_cores({"1", "01"}, 1, 8, {});
  EXPECT_EQ(pinned.pinned_to, 1);
  EXPECT_EQ(pinned.unpinned, 4);
}

}  // namespace lockstep
