#pragma once

#include "algorithms/algorithm_config.hpp"
#include "algorithms/on_policy/advantages.hpp"

namespace lockstep {

// The settings of every algorithm that learns from minibatches of its last rollout.
struct OnPolicySettings {
  static constexpr Index kMaxRolloutSteps = Index{1} << 30;

  AdvantageSettings advantages;
  OptimizerSettings optimizer;
  NetworkSettings network;
  Index rollout_steps = 0;
  Index epochs = 0;
  Index minibatches = 0;
  Schedule learning_rate;
  bool normalize_observations = false;
  bool clip_rewards = false;
  ActionNoise noise;
  Index rows_per_slot = 1;  // of the largest group of agents
  bool is_padded = false;

  Index updates() const { return epochs * minibatches; }
  // Of each slot in a minibatch. A recurrent policy learns from them in order.
  Index slice_steps() const { return std::max<Index>(rollout_steps / minibatches, 1); }
};

// A default that algorithm.minibatches divides, if that is set.
Index default_rollout_steps(const ConfigReader& config, Index steps);
// Reads the rollout's length and the normalisers' keys.
void read_rollout(ConfigReader& config, const AlgorithmContext& context, Index rollout_steps, bool normalize_rewards,
                  OnPolicySettings& settings);
// After that, the epochs and the minibatches.
void read_minibatches(ConfigReader& config, Index epochs, Index minibatches, OnPolicySettings& settings);

class OnPolicyConfig : public AlgorithmConfig {
 public:
  explicit OnPolicyConfig(const OnPolicySettings& settings);

  std::unique_ptr<Learner> make_learner(const LearnerContext& context) const final {
    return make_rollout_learner({context.memory, context.policy, context.collector.trajectory(), context.seed});
  }
  Index minibatch_rows(Index slots) const final {
    return steps_per_iteration(slots) * common_.rows_per_slot / common_.minibatches;
  }
  bool has_ragged_batches() const final { return common_.is_padded && !common_.network.lstm.empty(); }
  Index min_rows() const final { return common_.network.lstm.empty() ? 1 : common_.slice_steps(); }
  std::string describe_iteration(Index slots) const final;
  std::vector<std::string> halving_overrides() const final;

 private:
  OnPolicySettings common_;
};

}  // namespace lockstep
