#pragma once

#include <cmath>
#include <functional>
#include <optional>

#include "eval/players.hpp"

namespace lockstep {

// Of the episodes in which a policy played a group's or a team's agents.
struct AgentScore {
  std::string name;
  Index episodes = 0;
  double mean_return = 0;
  // Against opponents: the episodes in which its mean return was above theirs, and below.
  Index wins = 0;
  Index losses = 0;

  double share(Index count) const { return static_cast<double>(count) / static_cast<double>(episodes); }
};

struct Evaluation {
  Index episodes = 0;
  double mean_return = 0;
  double std_return = 0;
  double mean_length = 0;
  std::optional<double> success_rate;
  Index cut_episodes = 0;  // by eval.max_steps
  std::vector<AgentScore> groups = {};
  std::vector<AgentScore> teams = {};  // empty without opponents

  AgentScore against_opponents() const;

  // Of the mean return.
  double standard_error() const { return episodes > 1 ? std_return / std::sqrt(static_cast<double>(episodes - 1)) : 0; }
};

// With at least `decimals` decimals, and more for three significant digits.
std::string format_return(double value, int decimals = 1);

// Plays numbered episodes. Episode n starts the same way on any number of ranks and at every evaluation of a run, so
// scores can be compared.
class Evaluator {
 public:
  // `policies` has one for each group. They and `settings` outlive it.
  Evaluator(const MemoryScope& memory, const Settings& settings, const std::vector<Policy*>& policies, Index ranks);

  static Index batch_slots(const EvalSettings& settings, Index ranks);

  Environment& environment() { return envs_.environment(); }
  Players& players() { return players_; }
  const Players& players() const { return players_; }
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

  struct AgentSums {
    double episodes = 0;
    double returns = 0;
    double wins = 0;
    double losses = 0;
  };

  // Returns how many of the episodes go on.
  Index count_ended(Index episodes, Index step, Sums& sums);
  // Returns the mean over the policies' agents.
  double count_agents(Index slot);
  static std::vector<AgentScore> scores_of(const std::vector<Team>& sets, std::span<AgentSums> sums,
                                           const Group& world);

  const EvalSettings& settings_;
  VectorEnv envs_;
  Players players_;
  std::span<std::uint8_t> counted_;
  std::vector<Index> all_agents_;
  std::span<AgentSums> group_sums_;
  std::span<AgentSums> team_sums_;
};

}  // namespace lockstep
