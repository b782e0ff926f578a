#pragma once

#include "algorithms/off_policy/ddpg/ddpg_config.hpp"
#include "algorithms/off_policy/ddpg/reward_range.hpp"

namespace lockstep {

// Deep deterministic policy gradient (Lillicrap et al., 2016), which HER and D4PG share.
class Ddpg final : public TransitionLearner {
 public:
  // `settings` outlives it.
  Ddpg(const LearnerContext& context, const DdpgSettings& settings);

  void before_step(Device& device, Range slots, Index step) override;
  void after_step(Range slots) override;
  void warm_up(const Runtime& runtime, GraphCapturer& capturer) override;

 private:
  enum class Weights { kOnline, kTarget };

  void observe_relabelled(const Transitions& batch) override;
  void after_rollout(const Runtime& runtime, const Position& position) override;
  void add_gradients(Device& device, Range rows, Index kind) override;
  Index add_metrics(Device& device, std::vector<Metric>& metrics) override;

  void set_target_bounds(Device& device, double low, double high);
  void forward_actor_and_critic(Device& device, const Records& records, Weights weights);
  void add_critic_gradient(Device& device, Range rows);
  void add_actor_gradient(Device& device, Range rows);

  const DdpgSettings& settings_;
  Policy& policy_;
  Network critic_network_;
  Index action_input_;
  Index value_output_;
  TrainState& actor_;
  TrainState& critic_;
  RewardRange reward_range_;
  DeviceSpan<float> next_outputs_;
  DeviceSpan<float> row_stats_;
  Staged<float> target_bounds_;  // low and high
  bool warned_of_support_ = false;
};

}  // namespace lockstep
