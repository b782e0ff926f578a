#include "algorithms/off_policy/transition_learner.hpp"
#include "backends.hpp"
#include "device/rank_memory.hpp"
#include "train/components.hpp"

namespace lockstep {
namespace {

// The critic steps in every update and the actor in every second one. Both descend the sum of their outputs.
class DelayedActor final : public TransitionLearner {
 public:
  DelayedActor(const LearnerContext& context, const TransitionLearnerSettings& settings)
      : TransitionLearner(context, settings),
        policy_(context.policy),
        critic_(context.memory.within("critic"), policy_.network().graph(), {}, policy_.network().limits()),
        row_stats_(context.memory.device<float>("statistics", {critic_.max_rows(), kLossStatsWidth})) {
    share_gradient_buffer(context.memory, {&policy_.network(), &critic_});
    TrainState& actor =
        add_network(context.memory, "", policy_.network(), settings.off_policy.optimizer, Target::kKept);
    TrainState& critic = add_network(context.memory, "critic", critic_, settings.off_policy.optimizer, Target::kKept);
    const Index actor_loss = add_loss({&actor});
    const Index critic_loss = add_loss({&critic});
    add_update({critic_loss});
    add_update({critic_loss, actor_loss});
  }

 private:
  void add_gradients(Device& device, Range rows, Index loss) override {
    const TrainState& state = networks()[loss];
    policy_.loader().load(device, batch().records_of(batch().observations, rows), state.network);
    state.network.forward(device, {rows.count});
    device.launch(Fill{state.backward.output_gradient(critic_.graph().size() - 1, rows.count), 1});
    state.backward.add(device, {rows.count});
    device.launch(Fill{row_stats_, 1});
    state.backward.add_columns(device, state.backward.loss_stats(), row_stats_);
  }

  Index add_metrics(std::vector<Metric>& metrics) override {
    metrics.push_back({"actor_updates", static_cast<double>(networks()[0].optimizer.downloaded_outcome().applied)});
    return networks()[1].optimizer.downloaded_outcome().applied;
  }

  Policy& policy_;
  Network critic_;
  DeviceSpan<float> row_stats_;
};

class DelayedActorConfig final : public TransitionConfig {
 public:
  DelayedActorConfig(const OffPolicySettings& settings, PolicyDescription policy)
      : TransitionConfig({settings}), settings_{settings}, policy_(std::move(policy)) {}

  PolicyDescription describe_policy(const Spaces& /*spaces*/) const override { return policy_; }
  std::unique_ptr<Learner> make_learner(const LearnerContext& context) const override {
    return std::make_unique<DelayedActor>(context, settings_);
  }

 private:
  TransitionLearnerSettings settings_;
  PolicyDescription policy_;
};

struct OneRank final : Reducer {
  void all_reduce_sum(DeviceSpan<float> /*values*/) override {}
  void all_reduce(const Staged<double>& /*values*/, ReduceOp /*op*/) override {}
  bool can_be_captured() const override { return true; }
};

// Returns the parameters and targets after three iterations.
std::vector<std::vector<float>> train_delayed_actor(Workbench& bench, Index updates, bool on_device, bool graphs) {
  Settings settings = Settings::read(Document::parse(
      "{env: {id: Pendulum-v1, count: 2}, algorithm: {name: d4pg}, network: {hidden: [8]}, total_steps: 24, "
      "eval: {episodes: 0}}",
      "test"));
  const OffPolicySettings off_policy{.network = settings.algorithm->network(),
                                     .replay = {.capacity = 40, .batch_size = 6, .slots = 2},
                                     .optimizer = {.learning_rate = 0.01F},
                                     .rollout_steps = 4,
                                     .updates = updates,
                                     .target_every = 3,
                                     .target_rate = 0.5};
  settings.algorithm = std::make_shared<DelayedActorConfig>(
      off_policy, settings.algorithm->describe_policy(settings.env_spec->spaces()));
  const GpuPaths paths{.cublaslt = false, .fused_mlp = false, .device_replay = on_device, .device_env = false};
  Device& device = bench.device();
  ThreadPool threads(1);
  std::optional<Components> declared;
  const auto memory = RankMemory::make(device, [&](const MemoryScope& scope) {
    declared.emplace(scope, settings, RankShard{.limits = {.rows = 6, .paths = paths}, .on_gpu = true});
  });
  Components& parts = declared.value();
  const Group alone;
  OneRank reducer;
  const Runtime runtime{device, alone, reducer};
  GraphCapturer capturer(graphs);
  parts.open_environments(threads, device);
  if (graphs) parts.capture_before_start(runtime, capturer);
  EXPECT_EQ(capturer.problem(), "");
  memory->zero(device);
  parts.start(device, alone);
  parts.warm_up(runtime, capturer);
  for (Index iteration = 0; iteration < 3; ++iteration) {
    parts.collect(runtime, iteration);
    const UpdateStats stats = parts.learn(runtime, {iteration});
    EXPECT_EQ(stats.updates, updates);
    EXPECT_EQ(stats.metrics.back().value, (iteration + 1) * updates / 2 - iteration * updates / 2);
  }
  std::vector<std::vector<float>> results;
  for (const TrainState& state : parts.groups.front().learner->networks())
    results.insert(results.end(), {bench.get(state.network.parameters()), bench.get(state.target)});
  capturer.discard();
  return results;
}

}  // namespace

TEST_P(Backend, KindsOfUpdateTakeTurnsWhereverTheReplayIs) {
  for (const Index updates : {3, 4}) {
    const auto plain = train_delayed_actor(bench(), updates, false, false);
    EXPECT_EQ(train_delayed_actor(bench(), updates, true, false), plain);
    if (GetParam() != "gpu") continue;
    for (const bool on_device : {false, true}) EXPECT_EQ(train_delayed_actor(bench(), updates, on_device, true), plain);
  }
}

}  // namespace lockstep
