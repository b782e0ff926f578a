#pragma once

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "distributed/reducer.hpp"
#include "metrics/metric.hpp"
#include "nn/network_settings.hpp"
#include "nn/policy.hpp"
#include "rollout/acting_side.hpp"

namespace lockstep {

// What a rank computes and communicates with.
struct Runtime {
  Device& device;
  const Group& world;
  Reducer& reducer;
  Device& acting = device;
};

// Where a run stands when an iteration begins.
struct Position {
  Index iteration = 0;
  double remaining = 1;  // of total_steps, for schedules
};

struct UpdateStats {
  Index updates = 0;
  std::span<const Metric> metrics;  // the same on every rank, and valid until the next lesson
  std::string_view warning = {};    // likewise; only the first of a run is shown
};

// One rank's part of an algorithm. Every rank makes the same calls.
class Learner {
 public:
  virtual ~Learner() = default;

  // The length of the sums that it asks of the reducer.
  virtual Index gradient_floats() const = 0;
  // A network that it trains beside the policy's, and that needs initial weights too.
  virtual const Network* critic() const { return nullptr; }
  // Once the networks have their initial weights, or in its place once the state has been restored.
  virtual void start(Device& /*device*/) {}
  virtual void resume() {}
  // Before the networks have any weights.
  virtual void capture_optimizer_step(Device& device, GraphCapturer& capturer) = 0;
  // Goes through an acting step and an update without changing any state, so that libraries take their memory now, and
  // records what it can of them.
  virtual void warm_up(const Runtime& runtime, GraphCapturer& capturer) = 0;
  virtual void collect(const Runtime& runtime, const Position& position) = 0;
  virtual UpdateStats learn(const Runtime& runtime, const Position& position) = 0;
};

// Throws on every rank if the updates stopped at a gradient that is not finite.
void require_finite(const UpdateControl& outcome);

// Reads the `network` section for a task, which is null if it is unknown.
NetworkSettings read_network_for(ConfigReader& config, const EnvSpec* env_spec, NetworkFamily family,
                                 NetworkSettings defaults);
// Whether the task declares bounds beyond what a network takes well as it is, for an entry that is taken as a vector.
bool has_large_vectors(const EnvSpec* env_spec, const NetworkInputs& inputs);

// An algorithm's settings, which are for the whole job.
class AlgorithmConfig {
 public:
  virtual ~AlgorithmConfig() = default;

  virtual const NetworkSettings& network() const = 0;
  virtual PolicyDescription describe_policy(const Spaces& spaces) const = 0;
  virtual Index steps_per_iteration(Index slots) const = 0;
  virtual Index updates_per_iteration() const = 0;
  // Whether its policy is a distribution that evaluation could sample.
  virtual bool is_stochastic() const { return false; }
  // A line on the settings whose defaults depend on the job, if it has any.
  virtual std::string describe_iteration(Index /*slots*/) const { return {}; }
  // The most samples in one gradient, for a rank with this many slots.
  virtual Index minibatch_rows(Index slots) const = 0;
  // The fewest that a micro-batch can have: more than one where sequences must stay whole.
  virtual Index min_rows() const { return 1; }
  // Of the sequences that an LSTM learns from, in one gradient.
  virtual Index max_sequence_length() const { return min_rows(); }
  virtual Index max_sequences(Index slots) const { return minibatch_rows(slots); }
  // Whether it learns from batches that are Batch::ragged.
  virtual bool has_ragged_batches() const { return false; }
  virtual ReplaySaving replay_saving() const { return ReplaySaving::kNone; }
  // KEY=VALUE overrides that would about halve its memory, or none if it is at its smallest.
  virtual std::vector<std::string> smaller() const = 0;
  virtual std::unique_ptr<Learner> make(const MemoryScope& memory, Policy& policy, const ActingSide& side,
                                        std::uint64_t seed) const = 0;
};

}  // namespace lockstep
