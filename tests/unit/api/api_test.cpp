#include <gtest/gtest.h>

#include <array>
#include <cmath>
#include <lockstep/trained_policy.hpp>
#include <lockstep/training.hpp>

#include "core/files.hpp"
#include "support/scratch_folder.hpp"

namespace lockstep {
namespace {

TrainingJob small_job(const Path& folder, const std::string& more) {
  replace_file(folder / "job.yaml", "{total_steps: 512, device: {kind: cpu}, eval: {episodes: 0}, " + more + "}");
  return {folder / "job.yaml", {}, folder / "run", true};
}

template <class Work>
int status_of(Work work) {
  try {
    work();
  } catch (const Failure& failure) {
    return failure.status();
  }
  return 0;
}

}  // namespace

TEST(Api, StopsWhenAskedAndResumes) {
  const ScratchFolder folder;
  const TrainingJob job = small_job(folder.path(), "env: {id: CartPole-v1}, algorithm: {name: ppo, rollout_steps: 16}");
  request_stop();
  const TrainingOutcome first = run_training(job);
  const TrainingOutcome second = run_training(job);
  EXPECT_EQ(std::pair(first.finished, first.checkpoint.filename().string()), std::pair(false, std::string("128")));
  EXPECT_EQ(std::pair(second.finished, second.checkpoint.filename().string()), std::pair(true, std::string("512")));
  EXPECT_EQ(status_of([&] { run_training(job, MPI_COMM_WORLD); }), 2);  // MPI is not running
}

TEST(Api, AStopThatWasAskedOfAFailedJobDoesNotStopTheNext) {
  const ScratchFolder folder;
  request_stop();
  EXPECT_EQ(status_of([&] { run_training(small_job(folder.path(), "env: {id: Nothing-v0}")); }), 2);
  EXPECT_TRUE(
      run_training(small_job(folder.path(), "env: {id: CartPole-v1}, algorithm: {name: ppo, rollout_steps: 16}"))
          .finished);
}

TEST(Api, APolicyRemembersEachRowUntilItsNextEpisode) {
  const ScratchFolder folder;
  const TrainingJob job =
      small_job(folder.path(), "env: {id: Pendulum-v1}, algorithm: {name: a2c}, network: {lstm: [8]}");
  TrainedPolicy policy(run_training(job).checkpoint, 2);
  ASSERT_EQ(policy.inputs().at(0).shape, std::vector<std::int64_t>{3});
  policy.observe("obs", std::array{1.0, 0.0, 2.0, 1.0, 0.0, 2.0});
  const float first = policy.act()[0];
  policy.start_episode(1);
  const std::span<const float> second = policy.act();
  EXPECT_NE(second[0], first);
  EXPECT_EQ(second[1], first);

  EXPECT_EQ(status_of([&] { policy.observe("obs", std::array{1.F}); }), 2);
  EXPECT_EQ(status_of([&] { policy.observe("speed", std::array{1.F}); }), 2);
  EXPECT_EQ(status_of([&] { policy.start_episode(2); }), 2);
  EXPECT_EQ(status_of([&] { TrainedPolicy(folder.path() / "nowhere").act(); }), 2);
}

TEST(Api, AValueThatAnEntryCannotHoldIsRefused) {
  const ScratchFolder folder;
  const std::string job = "env: {id: BitFlip-v0, options: {bits: 1}}, algorithm: {name: a2c}";
  TrainedPolicy policy(run_training(small_job(folder.path(), job)).checkpoint);
  for (const float value : {0.5F, -1.F, 256.F, NAN})
    EXPECT_EQ(status_of([&] { policy.observe("observation", std::array{value}); }), 2) << value;
  policy.observe("observation", std::array{255.F});
}

TEST(Api, APolicyKeepsToItsMask) {
  const ScratchFolder folder;
  TrainedPolicy policy(
      run_training(small_job(folder.path(), "env: {id: Beacon-v0, options: {size: 8}}, algorithm: {name: a2c}"))
          .checkpoint);
  for (std::size_t only = 0; only < 4; ++only) {
    std::array<std::uint8_t, 4> legal{};
    legal.at(only) = 1;
    policy.allow("function", legal);
    EXPECT_EQ(policy.act()[0], only);
  }
}

}  // namespace lockstep
