#pragma once

#include "algorithms/learner.hpp"
#include "nn/optimizer.hpp"
#include "replay/hindsight.hpp"
#include "replay/replay_settings.hpp"

namespace lockstep {

// What HER and D4PG are both made of.
struct DdpgSettings {
  NetworkSettings network;
  ReplaySettings replay;
  OptimizerSettings optimizer;
  Index rollout_steps = 0;
  Index updates = 0;  // after each rollout
  double learning_rate = 0;
  double critic_learning_rate = 0;
  double gamma = 0;
  Index n_step = 1;
  Index target_every = 0;
  double target_rate = 1;
  double noise = 0;           // in half-widths of the action's bounds
  double random_actions = 0;  // the share of steps that take a uniform one
  double action_penalty = 0;
  double max_action_grad_norm = 0;
  bool normalize_observations = false;
  // The actor learns at the observation that a transition led to.
  bool actor_looks_ahead = false;
  Support support;
  bool clip_targets = false;  // of a critic with one atom, to the returns that the rewards seen allow
  Relabel relabel = Relabel::kNone;
  double relabel_share = 0;
  bool relabel_endings = false;  // where the environment can recompute them
  bool check_goals = false;
  std::string warning = {};  // for the user, when training starts
  double hidden_gain = 1;
  double action_gain = 1;
  std::vector<ActionSpec> actions = {};  // with the bounds that -1 and 1 stand for
};

// Reads the keys that both algorithms have. `env_spec` is null when the environment is unknown, which is an error
// already.
std::shared_ptr<const AlgorithmConfig> read_ddpg(ConfigReader& config, const EnvSpec* env_spec, Index slots,
                                                 DdpgSettings defaults);

// The network that values an observation and an action. The action is its last input, and the value its last layer.
Graph critic_graph(const DdpgSettings& settings, const PolicyDescription& policy);

}  // namespace lockstep
