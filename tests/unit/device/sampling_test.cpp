#include "backends.hpp"
#include "train/components.hpp"

namespace lockstep {

TEST_P(Backend, SamplesFollowTheDistributionAndTheMask) {
  constexpr Index kRows = 20'000;
  std::vector<float> outputs;
  std::vector<std::byte> masks;
  for (Index row = 0; row < kRows; ++row) {
    outputs.insert(outputs.end(), {std::log(0.2F), 9, std::log(0.7F), std::log(0.1F), 3});
    masks.insert(masks.end(), {std::byte{1}, std::byte{0}, std::byte{1}, std::byte{1}});
  }
  const ActionDistribution distribution{bench().put(std::vector<HeadLayout>{{4, 0, 0, -1, 0}, {1, 4, 1, 0, -1}}),
                                        bench().put(outputs),
                                        5,
                                        2,
                                        bench().put(std::vector{std::log(0.5F)}),
                                        {bench().put(masks), 4, kRows}};
  const DeviceSpan<float> actions = bench().put(std::vector<float>(2 * kRows));
  device().launch(ChooseActions{distribution, {1, 0, 0}, actions, bench().put(std::vector<float>(kRows)), true});
  const std::vector<float> sampled = bench().get(actions);
  std::array<double, 4> shares{};
  double variance = 0;
  for (Index row = 0; row < kRows; ++row) {
    shares.at(static_cast<std::size_t>(sampled[2 * row])) += 1.0 / kRows;
    variance += std::pow(sampled[2 * row + 1] - 3, 2) / kRows;
  }
  EXPECT_NEAR(shares[0], 0.2, 0.01);
  EXPECT_EQ(shares[1], 0);
  EXPECT_NEAR(shares[2], 0.7, 0.01);
  EXPECT_NEAR(variance, 0.25, 0.01);

  device().launch(ChooseActions{distribution, {}, actions, {}});
  EXPECT_EQ(bench().get(actions.subspan(0, 2)), (std::vector<float>{2, 3}));
}

// A CPU samples these heads in vectors, and the kernel's own code is the reference.
TEST_P(Backend, OneHeadIsSampledAsRowByRow) {
  constexpr Index kRows = 1003;
  for (const HeadLayout head : {HeadLayout{1}, {2}, {18}, {1, 0, 0, 0}, {5, 0, 0, 0}}) {
    const Index width = head.log_std < 0 ? 1 : head.size;
    const std::vector<float> outputs = bench().noise(kRows * head.size, 30.F / static_cast<float>(1 + head.size));
    const std::vector<float> log_std = bench().noise(head.size, 0.3F);
    const auto kernel_on = [&](Workbench& on, Range rows) {
      const ActionDistribution distribution{
          on.put(std::vector{head}), on.put(outputs).from(rows.first * head.size), head.size, width, on.put(log_std),
          {{}, 0, rows.count}};
      return ChooseActions{distribution,
                           {7, 40 + rows.first, 3},
                           on.put(std::vector<float>(rows.count * width)),
                           on.put(std::vector<float>(rows.count * (1 + head.size))),
                           true,
                           true};
    };
    Workbench host(make_cpu_device());
    const ChooseActions wanted = kernel_on(host, {0, kRows});
    for (Index row = 0; row < kRows; ++row) wanted(row, 0);
    const ChooseActions all = kernel_on(bench(), {0, kRows});
    const ChooseActions last = kernel_on(bench(), {kRows - 1, 1});
    device().launch(all);
    device().launch(last);
    for (Index at = 0; const float action : bench().get(all.actions)) ASSERT_NEAR(action, wanted.actions[at++], 2e-5);
    for (Index at = 0; const float kept : bench().get(all.log_probabilities))
      ASSERT_NEAR(kept, wanted.log_probabilities[at++], 1e-4);
    EXPECT_EQ(bench().get(last.actions), bench().get(all.actions.from((kRows - 1) * width)));
  }
}

TEST_P(Backend, ShufflesAreUniformPermutations) {
  constexpr Index kEpochs = 3000;
  const DeviceSpan<std::int32_t> order = bench().put(std::vector<std::int32_t>(kEpochs * 3 * 2));
  device().launch(ShuffleSteps{order, kEpochs, 3, {5, 2}, 1, 0});
  const std::vector<std::int32_t> steps = bench().get(order);
  std::map<std::array<std::int32_t, 3>, int> counts;
  for (Index at = 0; at < std::ssize(steps); at += at % 2 == 0 ? 1 : 5)
    ++counts[{steps[at], steps[at + 2], steps[at + 4]}];
  EXPECT_EQ(counts.size(), 6);
  for (const auto& [permutation, count] : counts) {
    EXPECT_TRUE(std::ranges::is_permutation(permutation, std::array{0, 1, 2}));
    EXPECT_NEAR(count, 1000, 120);
  }
}

namespace {

class NoReducer final : public Reducer {
  void all_reduce(const Staged<double>& /*values*/, ReduceOp /*op*/) override {}
  void all_reduce_sum(DeviceSpan<float> /*values*/) override {}
};

std::vector<float> train_briefly(Workbench& bench, const std::string& env_id, bool on_gpu = false) {
  const Settings settings = Settings::read(
      Document::parse("{total_steps: 1, env: {id: " + env_id +
                          ", options: {max_episode_steps: 20}}, algorithm: {name: ppo, rollout_steps: 32, epochs: 2}}",
                      "test"));
  Components parts(bench.memory(), settings, {0, 1, {50}, on_gpu});
  ThreadPool threads(1);
  const Group alone;
  NoReducer reducer;
  parts.open_environments(threads, bench.device());
  parts.start(bench.device(), alone);
  for (Index iteration = 0; iteration < 2; ++iteration) {
    parts.collect({bench.device(), alone, reducer}, iteration);
    EXPECT_EQ(parts.learn({bench.device(), alone, reducer}, {iteration}).updates, 8);
  }
  return bench.get(parts.groups.front().policy.network().parameters());
}

}  // namespace

// The end-to-end tests hold the CPU against PyTorch. This holds every kernel of every other back end against the CPU.
// A GPU takes the fused kernels, and steps the environments itself.
TEST_P(Backend, PpoAgreesWithTheBaselineCpu) {
  for (const char* env_id : {"CartPole-v1", "Pendulum-v1"}) {
    Workbench plain(make_cpu_device(VectorSet::kBaseline));
    const std::vector<float> wanted = train_briefly(plain, env_id);
    const std::vector<float> found = train_briefly(bench(), env_id, GetParam() == "gpu");
    for (std::size_t i = 0; i < wanted.size(); ++i)
      ASSERT_NEAR(found[i], wanted[i], 1e-5) << env_id << ", parameter " << i;
  }
}

}  // namespace lockstep
