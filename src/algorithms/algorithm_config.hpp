#pragma once

#include <memory>
#include <string>
#include <vector>

#include "algorithms/learner.hpp"
#include "env/agent_settings.hpp"
#include "nn/network_settings.hpp"

namespace lockstep {

// What an algorithm chooses its defaults from.
struct AlgorithmContext {
  const EnvSpec* env_spec = nullptr;  // null if the environment is unknown, which is an error already
  Index slots = 0;                    // of the whole job
  Index total_steps = 0;
  const AgentSettings* agents = nullptr;  // null unless they are trained in groups

  Index rows_per_slot() const { return agents != nullptr ? agents->largest_group() : 1; }
};

// An algorithm's settings, which are for the whole job.
class AlgorithmConfig {
 public:
  AlgorithmConfig(NetworkSettings network, const TrajectorySpec& trajectory, Index updates_per_iteration)
      : network_(std::move(network)), trajectory_(trajectory), updates_per_iteration_(updates_per_iteration) {}
  virtual ~AlgorithmConfig() = default;

  const NetworkSettings& network() const { return network_; }
  const TrajectorySpec& trajectory() const { return trajectory_; }
  // What it is given, which may follow where its replay is.
  virtual TrajectorySpec trajectory_for(const GpuPaths& /*paths*/) const { return trajectory_; }
  Index steps_per_iteration(Index slots) const { return slots * trajectory_.steps; }
  Index updates_per_iteration() const { return updates_per_iteration_; }

  virtual PolicyDescription describe_policy(const Spaces& spaces) const = 0;
  virtual std::unique_ptr<Learner> make_learner(const LearnerContext& context) const = 0;
  // These two are for an algorithm that trains groups. `prefix` is that of the group's entries in the `network`
  // section.
  virtual PolicyDescription describe_group(const Spaces& spaces, const std::string& /*prefix*/) const {
    return describe_policy(spaces);
  }
  virtual std::unique_ptr<Learner> make_rollout_learner(const RolloutContext& /*context*/) const { return nullptr; }

  // Whether its policy is a distribution that evaluation could sample.
  virtual bool is_stochastic() const { return false; }
  // A line on the settings whose defaults depend on the job, if it has any.
  virtual std::string describe_iteration(Index /*slots*/) const { return {}; }
  virtual ReplaySaving replay_saving() const { return ReplaySaving::kNone; }

  // The rest is for the memory plan.
  // The most samples in one gradient, for a rank with this many slots.
  virtual Index minibatch_rows(Index slots) const = 0;
  // The fewest that a micro-batch can have: more than one where sequences must stay whole.
  virtual Index min_rows() const { return 1; }
  // Of the sequences that an LSTM learns from, in one gradient.
  virtual Index max_sequence_length() const { return min_rows(); }
  virtual Index max_sequences(Index slots) const { return minibatch_rows(slots); }
  // Whether it learns from batches that are Batch::ragged.
  virtual bool has_ragged_batches() const { return false; }
  // KEY=VALUE overrides that would about halve its memory, or none if it is at its smallest.
  virtual std::vector<std::string> halving_overrides() const = 0;

 private:
  NetworkSettings network_;
  TrajectorySpec trajectory_;
  Index updates_per_iteration_;
};

// Reads the `network` section.
NetworkSettings read_network_for(ConfigReader& config, const EnvSpec* env_spec, const NetworkKeys& keys,
                                 NetworkSettings defaults);

// The same for all groups at once. If there are several, an entry is named after its group, as in speaker.obs.
NetworkSettings read_network_for_groups(ConfigReader& config, const EnvSpec& env_spec, const AgentSettings& agents,
                                        const NetworkKeys& keys);

// Reads the clipping, the weight decay and, for Adam, its own keys.
void read_optimizer(ConfigReader& config, double max_grad_norm, double adam_epsilon, OptimizerSettings& optimizer);

// Reads algorithm.epsilon, epsilon_final and epsilon_fraction. Without a default for the second it is constant.
EpsilonSchedule read_epsilon(ConfigReader& config, const AlgorithmContext& context, double initial,
                             std::optional<double> last, double fraction);

// Notes a problem unless the environment, if it is known, has one discrete action and, if so wanted, one player.
void require_discrete_action(ConfigReader& config, const EnvSpec* env_spec, bool one_player);

// Whether an entry that is taken as a vector has bounds too large for a network to take without normalising.
bool has_large_vectors(const EnvSpec* env_spec, const NetworkInputs& inputs);

}  // namespace lockstep
