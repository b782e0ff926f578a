#pragma once

#include <cmath>
#include <functional>
#include <optional>

#include "rollout/collector.hpp"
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

// Plays numbered episodes. Episode n starts the same way on any number of ranks and at every evaluation of a run, so
// scores can be compared.
class Evaluator final : private StepObserver {
 public:
  Evaluator(const MemoryScope& memory, const EnvSpec& env_spec, Policy& policy, const EvalSettings& settings,
            Index ranks, const EnvResources& resources);

  static Index batch_slots(const EvalSettings& settings, Index ranks);

  Environment& environment() { return envs_.environment(); }
  // From now on another policy, which outlives it, acts for every second player. Episodes take turns as to who starts.
  void add_partner(const MemoryScope& memory, Policy& partner);
  // Every rank plays its share. Empty, on all of them, if `should_cancel` said so on any.
  std::optional<Evaluation> run(Device& device, const Group& world, std::uint64_t seed,
                                const std::function<bool()>& should_cancel);

 private:
  struct Sums {
    double returns = 0;
    double squares = 0;
    double lengths = 0;
    double successes = 0;
    double cut = 0;
  };

  void before_step(Device& device, Range slots, Index step) override;
  // Returns how many of the episodes go on.
  Index count_ended(Index episodes, Index step, Sums& sums);

  EvalSettings settings_;
  VectorEnv envs_;
  Collector collector_;
  std::optional<Collector> partner_;
  std::span<std::uint8_t> counted_;
};

}  // namespace lockstep
