#include "algorithms/off_policy/ddpg/ddpg_config.hpp"

#include "algorithms/off_policy/ddpg/action_bounds.hpp"
#include "algorithms/off_policy/ddpg/ddpg.hpp"
#include "nn/architectures.hpp"

namespace lockstep {
namespace {

class DdpgConfig final : public AlgorithmConfig {
 public:
  explicit DdpgConfig(DdpgSettings settings) : settings_(std::move(settings)) {}

  const NetworkSettings& network() const override { return settings_.network; }

  PolicyDescription describe_policy(const Spaces& spaces) const override {
    PolicyDescription description = PolicyDescription::with_inputs(spaces, settings_.network.inputs);
    description.spaces.actions = settings_.actions;
    TrunkBuilder trunk(settings_.network, description, "policy", settings_.hidden_gain);
    trunk.add_body(settings_.network.hidden);
    description.action_layer = trunk.add_output(spaces.action_width(), settings_.action_gain, Activation::kTanh);
    description.deterministic = true;
    description.normalize_observations = settings_.normalize_observations;
    description.observation_clip = 5;
    description.min_variance = 1e-4;
    return description;
  }

  Index steps_per_iteration(Index slots) const override { return slots * settings_.rollout_steps; }
  Index updates_per_iteration() const override { return settings_.updates; }
  Index minibatch_rows(Index slots) const override { return settings_.replay.max_draws(slots); }
  ReplaySaving replay_saving() const override { return settings_.replay.saving; }
  std::vector<std::string> smaller() const override { return settings_.replay.smaller(); }

  std::unique_ptr<Learner> make(const MemoryScope& memory, Policy& policy, const ActingSide& side,
                                std::uint64_t seed) const override {
    return std::make_unique<Ddpg>(memory, settings_, policy, side, seed);
  }

 private:
  DdpgSettings settings_;
};

}  // namespace

Graph critic_graph(const DdpgSettings& settings, const PolicyDescription& policy) {
  PolicyDescription critic = PolicyDescription::with_inputs(policy.spaces, policy.inputs());
  critic.graph.add({.name = "action", .width = policy.spaces.action_width(), .takes_gradient = true});
  TrunkBuilder trunk(settings.network, critic, "critic", settings.hidden_gain);
  trunk.add_body(settings.network.critic_hidden);
  trunk.add_output(settings.support.atoms, settings.hidden_gain);
  return critic.graph;
}

std::shared_ptr<const AlgorithmConfig> read_ddpg(ConfigReader& config, const EnvSpec* env_spec, Index slots,
                                                 DdpgSettings defaults) {
  constexpr Index kMax = Index{1} << 30;
  DdpgSettings settings = std::move(defaults);
  const auto real = [&](const char* key, double& value, Interval interval) {
    value = config.real(std::string("algorithm.") + key, value, interval);
  };
  settings.rollout_steps = config.integer("algorithm.rollout_steps", settings.rollout_steps, {1, kMax});
  settings.updates = config.integer("algorithm.updates", settings.updates, {1, kMax});
  real("learning_rate", settings.learning_rate, {0, 1});
  settings.critic_learning_rate = config.real("algorithm.critic_learning_rate", settings.learning_rate, {0, 1});
  real("gamma", settings.gamma, {0, 0.999999});
  settings.n_step = config.integer("algorithm.n_step", settings.n_step, {1, 1 << 20});
  settings.target_every = config.integer("algorithm.target_every",
                                         settings.target_every > 0 ? settings.target_every : settings.updates, {1});
  real("target_rate", settings.target_rate, Interval::above(0, 1));
  real("noise", settings.noise, Interval::at_least(0));
  real("random_actions", settings.random_actions, {0, 1});
  real("action_penalty", settings.action_penalty, Interval::at_least(0));
  real("max_action_gradient", settings.max_action_grad_norm, Interval::at_least(0));
  settings.optimizer.max_grad_norm = static_cast<float>(
      config.real("algorithm.max_gradient_norm", settings.optimizer.max_grad_norm, Interval::at_least(0)));
  settings.optimizer.moments.epsilon = static_cast<float>(config.real("algorithm.adam_epsilon", 1e-8, {1e-12, 1}));
  settings.network = read_network_for(config, env_spec, NetworkFamily::kQCritic, settings.network);
  settings.normalize_observations =
      config.flag("algorithm.normalize_observations",
                  settings.normalize_observations || has_large_vectors(env_spec, settings.network.inputs));
  if (settings.relabel != Relabel::kNone && settings.n_step > 1) {
    config.complain("algorithm.n_step", "must be 1 with relabelling; set that, or algorithm.relabel=none");
  }

  settings.replay.slots = slots;
  if (env_spec != nullptr) settings.replay.min_per_slot = StepReplay::min_rows(*env_spec, {.after = settings.n_step});
  settings.replay = ReplaySettings::read(config, settings.replay);
  settings.actions = read_bounded_actions(config, env_spec);
  return std::make_shared<DdpgConfig>(std::move(settings));
}

}  // namespace lockstep
