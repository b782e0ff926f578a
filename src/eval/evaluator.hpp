#pragma once

#include <cmath>
#include <functional>
#include <optional>

#include "rollout/recurrent_states.hpp"
#include "runtime/settings.hpp"

namespace lockstep {

struct Evaluation {
  Index episodes = 0;
  double mean_return = 0;
  double std_return = 0;
  double mean_length = 0;
  std::optional<double> success_rate;
  Index cut_episodes = 0;  // by eval.max_steps

  // Of the mean return.
  double standard_error() const { return episodes > 1 ? std_return / std::sqrt(static_cast<double>(episodes - 1)) : 0; }
};

// With at least `decimals` decimals, and more for three significant digits.
std::string format_return(double value, int decimals = 1);

// What keys the samples of evaluation, where it is not deterministic.
Exploration evaluation_exploration(std::uint64_t seed, Index first_row, Index step);

// Plays numbered episodes. Episode n starts the same way on any number of ranks and at
// every evaluation of a run, so scores can be compared.
class Evaluator {
 public:
  Evaluator(const MemoryScope& memory, const EnvSpec& env_spec, const Graph& graph, const EvalSettings& settings,
            Index ranks, const EnvResources& resources);

  static Index batch_slots(const EvalSettings& settings, Index ranks);

  Environment& environment() { return envs_.environment(); }
  // From now on another policy, which outlives it, takes every second seat. Episodes take turns as to who starts.
  void add_partner(const MemoryScope& memory, const Policy& partner);

  // Every rank plays its share. Empty, on all of them, if `should_cancel` said so on any.
  std::optional<Evaluation> run(Device& device, const Group& world, const Policy& policy, std::uint64_t seed,
                                const std::function<bool()>& should_cancel);

 private:
  struct Sums;
  struct Partner {
    const Policy& policy;
    RecurrentStates states;
    std::span<float> actions;
  };
  // Returns how many of the episodes go on.
  Index take_step(Device& device, const Policy& policy, Range episodes, std::uint64_t seed, Index step, Sums& sums);
  void let_partner_act(Device& device, Index first_episode, const std::optional<Exploration>& exploration);

  EvalSettings settings_;
  bool reports_success_;
  VectorEnv envs_;
  RecurrentStates states_;
  DeviceSpan<std::byte> observations_;
  DeviceSpan<float> actions_;
  std::span<std::uint8_t> counted_;
  std::optional<Partner> partner_;
};

}  // namespace lockstep
