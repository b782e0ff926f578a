#pragma once

#include <vector>

#include "algorithms/algorithm_config.hpp"
#include "replay/sampler.hpp"

namespace lockstep {

// The settings that every algorithm with a replay has.
struct OffPolicySettings {
  NetworkSettings network;
  ReplaySettings replay;
  OptimizerSettings optimizer;
  Schedule learning_rate;  // of the policy's network; the others' follow it in proportion
  Index rollout_steps = 0;
  Index updates = 0;  // after each rollout
  double gamma = 0;
  Index target_every = 0;  // updates
  double target_rate = 1;  // Polyak's tau; 1 copies
  bool normalize_observations = false;
  float reward_clip = INFINITY;
};

// Reads the learning rate and the optimiser's keys.
void read_learning_rate(ConfigReader& config, double adam_epsilon, OffPolicySettings& settings);

class OffPolicyConfig : public AlgorithmConfig {
 public:
  OffPolicyConfig(const OffPolicySettings& settings, const TrajectorySpec& trajectory)
      : AlgorithmConfig(settings.network, trajectory, settings.updates), replay_(settings.replay) {}

  Index minibatch_rows(Index slots) const override { return replay_.max_draws(slots) * min_rows(); }
  ReplaySaving replay_saving() const override { return replay_.saving; }
  std::vector<std::string> halving_overrides() const override { return replay_.halving_overrides(); }

 private:
  ReplaySettings replay_;
};

// After each rollout, once the replay has warmed up: draws batches, has them learned from, and updates the targets.
class OffPolicyLearner : public Learner {
 public:
  void resume() override { priorities().rebuild(); }
  UpdateStats learn(const Runtime& runtime, const Position& position) final;

 protected:
  OffPolicyLearner(const LearnerContext& context, const OffPolicySettings& settings)
      : settings_(settings), sampler_(context.memory, settings.replay, context.collector.envs().slots(), context.seed) {
    metrics_.reserve(16);  // so that learning does not allocate
  }

  ReplaySampler& sampler() { return sampler_; }

 private:
  virtual PriorityTree& priorities() = 0;
  // What this rank has ever stored, in the units of replay.capacity.
  virtual Index stored() const = 0;
  // By observations that compress too little.
  virtual bool is_shortened() const { return false; }
  // Before the updates, and during the replay's warm-up too.
  virtual void after_rollout(const Runtime& runtime, const Position& position) = 0;
  // Learns from a batch, and sets its items' priorities.
  virtual void update(const Runtime& runtime, std::span<const ReplaySampler::Draw> draws) = 0;
  // After the updates. Appends their metrics, and returns how many there were.
  virtual Index summarize(const Runtime& runtime, std::vector<Metric>& metrics) = 0;

  const OffPolicySettings& settings_;
  ReplaySampler sampler_;
  std::vector<Metric> metrics_;
};

}  // namespace lockstep
