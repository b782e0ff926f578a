#include "train/trainer.hpp"

#include <gtest/gtest.h>

#include "checkpoint/policy_file.hpp"
#include "support/scratch_folder.hpp"

namespace lockstep {

namespace {

struct StepSink final : MetricSink {
  explicit StepSink(std::vector<Index>& reported) : steps(reported) {}

  void write(Index step, std::span<const Metric> metrics) override {
    const auto is_loss = [](const Metric& metric) { return std::string_view(metric.name) == "policy_loss"; };
    if (std::ranges::any_of(metrics, is_loss)) steps.push_back(step);
  }

  std::vector<Index>& steps;
};

Trainer make_trainer(const Group& world, const Path& out, const StopToken& stop) {
  const Document config = Document::parse(
      "{env: {id: CartPole-v1, count: 4}, algorithm: {name: ppo, rollout_steps: 16}, total_steps: 256, "
      "device: {kind: cpu}, eval: {episodes: 2}}",
      "test");
  return {world, Settings::read(config), {.out = out}, stop};
}

std::vector<float> parameters_of(Trainer& trainer) {
  const DeviceSpan<float> parameters = trainer.rank().components().groups.front().policy.network().parameters();
  std::vector<float> values(parameters.size());
  trainer.rank().hardware().device().download(std::span(values), parameters);
  return values;
}

}  // namespace

TEST(Trainer, StepsOneAtATimeGiveWhatRunGives) {
  const ScratchFolder folder;
  const Group alone;
  const StopToken stop;
  Trainer whole = make_trainer(alone, folder.path() / "whole", stop);
  Trainer stepped = make_trainer(alone, folder.path() / "stepped", stop);
  std::vector<Index> reported;
  whole.add_sink(std::make_unique<StepSink>(reported));
  EXPECT_EQ(whole.run().code, ExitCode::kDone);
  EXPECT_EQ(reported, std::vector<Index>({64, 128, 192, 256}));

  EXPECT_NE(parameters_of(stepped), parameters_of(whole));
  while (!stepped.is_finished()) EXPECT_EQ(stepped.step().value().updates, 40);
  EXPECT_EQ(parameters_of(stepped), parameters_of(whole));
  EXPECT_EQ(stepped.evaluate().value().episodes, 2);
  stepped.save();
  EXPECT_EQ(PolicyFile(folder.path() / "stepped").header().step, 256);
}

TEST(Trainer, AStopIsForOneRun) {
  const ScratchFolder folder;
  const Group alone;
  StopToken asked;
  const StopToken unasked;
  Trainer stopped = make_trainer(alone, folder.path() / "stopped", asked);
  Trainer other = make_trainer(alone, folder.path() / "other", unasked);
  asked.request_stop();
  EXPECT_EQ(other.run().code, ExitCode::kDone);
  const TrainResult result = stopped.run();
  EXPECT_EQ(result.code, ExitCode::kStopped);
  EXPECT_EQ(PolicyFile(result.checkpoint).header().step, 64);
}

}  // namespace lockstep
