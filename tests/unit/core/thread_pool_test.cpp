#include "core/thread_pool.hpp"

#include <gtest/gtest.h>

#include <algorithm>
#include <set>

namespace lockstep {

TEST(ThreadPool, VisitsEachItemOnceOnAsManyThreadsAsTheGrainAllows) {
  ThreadPool pool(4);
  for (Index count = 1; count < 300; ++count) {
    std::vector<int> visits(count);
    std::vector<std::thread::id> visitors(count);
    pool.for_parts({7, count}, 50, [&](Range part) {
      for (Index item = part.first; item < part.end(); ++item) {
        ++visits.at(item - 7);
        visitors.at(item - 7) = std::this_thread::get_id();
      }
    });
    ASSERT_EQ(std::ranges::count(visits, 1), count);
    ASSERT_EQ(std::ssize(std::set(visitors.begin(), visitors.end())), std::clamp<Index>(count / 50, 1, 4));
  }
}

TEST(ThreadPool, PassesOnAWorkersFailureAndCarriesOn) {
  ThreadPool pool(2);
  const auto throw_in_worker = [](Range part) {
    if (part.first > 0) throw std::runtime_error("from the worker");
  };
  EXPECT_THROW(pool.for_parts({0, 2}, 1, throw_in_worker), std::runtime_error);
  EXPECT_NO_THROW(pool.for_parts({0, 2}, 1, [](Range) {}));
}

}  // namespace lockstep
