#include "algorithms/on_policy/ppo/ppo_config.hpp"

#include <algorithm>

#include "algorithms/on_policy/ppo/ppo.hpp"
#include "nn/architectures.hpp"

namespace lockstep {
namespace {

class PpoConfig final : public OnPolicyConfig {
 public:
  explicit PpoConfig(const PpoSettings& settings) : OnPolicyConfig(settings), settings_(settings) {}

  PolicyDescription describe_policy(const Spaces& spaces) const override { return describe_group(spaces, ""); }

  PolicyDescription describe_group(const Spaces& spaces, const std::string& prefix) const override {
    NetworkSettings network = settings_.network;
    network.inputs = inputs_within(network.inputs, prefix);
    PolicyDescription description = actor_critic(network, spaces);
    description.normalize_observations = settings_.normalize_observations;
    description.scale_actions = settings_.scale_actions;
    description.initial_log_std = settings_.initial_log_std;
    description.keeps_distribution = settings_.optimizer.desired_kl > 0;
    return description;
  }

  bool is_stochastic() const override { return true; }

  std::unique_ptr<Learner> make_rollout_learner(const RolloutContext& context) const override {
    return std::make_unique<Ppo>(context, settings_);
  }

 private:
  PpoSettings settings_;
};

void read_desired_kl(ConfigReader& config, PpoSettings& settings) {
  if (settings.learning_rate.shape != Schedule::Shape::kAdaptive) {
    config.inapplicable("algorithm.desired_kl",
                        "applies with algorithm.learning_rate_schedule=adaptive; set that, or remove this");
    return;
  }
  settings.optimizer.desired_kl = config.real32("algorithm.desired_kl", 0.01, {1e-9, 1e9});
  // The rate that it has reached is in the checkpoint.
  config.fix_on_resume({"algorithm.learning_rate", "algorithm.learning_rate_schedule"});
}

}  // namespace

NetworkSettings read_actor_critic_network(ConfigReader& config, const AlgorithmContext& context) {
  const NetworkKeys keys{.critic = NetworkKeys::Critic::kStateValue, .lstm = true, .nature_cnn = true};
  if (context.agents != nullptr) return read_network_for_groups(config, *context.env_spec, *context.agents, keys);
  return read_network_for(config, context.env_spec, keys, {});
}

PpoSettings read_actor_critic(ConfigReader& config, const AlgorithmContext& context,
                              const ActorCriticDefaults& defaults, bool uses_ratio) {
  const EnvSpec* env_spec = context.env_spec;
  PpoSettings settings;
  settings.uses_ratio = uses_ratio;
  if (const Value* fused = config.peek(kFusedMlpPath.config_key()))
    settings.may_fuse = parse_flag(fused->text) != false;
  read_rollout(config, context, defaults.rollout_steps, true, settings);
  settings.learning_rate = read_schedule(config, "algorithm.learning_rate",
                                         {defaults.learning_rate, Schedule::Shape::kLinear}, {0, 1}, uses_ratio);
  settings.advantages.gamma = config.real("algorithm.gamma", defaults.gamma, {0, 1});
  settings.advantages.gae_lambda = config.real("algorithm.gae_lambda", defaults.gae_lambda, {0, 1});
  settings.value_weight = config.real32("algorithm.value_weight", defaults.value_weight, Interval::at_least(0));
  const bool continuous = env_spec == nullptr || env_spec->spaces().continuous_width() > 0;
  settings.entropy_weight = read_schedule(config, "algorithm.entropy_weight",
                                          {continuous ? 0 : defaults.entropy_weight}, Interval::at_least(0));
  settings.normalize_advantages = config.flag("algorithm.normalize_advantages", defaults.normalize_advantages);
  if (continuous) {
    settings.scale_actions = config.flag("algorithm.scale_actions", true);
    // Unscaled, the bounds are not known to be -1 and 1.
    const bool scaled = settings.scale_actions;
    settings.bounds_weight = config.real32("algorithm.bounds_weight", scaled ? 0.1 : 0, Interval::at_least(0));
    if (!scaled && settings.bounds_weight > 0)
      config.complain("algorithm.bounds_weight", "needs algorithm.scale_actions; set that, or this to 0");
    settings.initial_log_std =
        config.real32("algorithm.initial_log_std", scaled ? defaults.initial_log_std : 0, {-10, 10});
  } else {
    // These values pass, so that a config for unscaled actions can be given a discrete environment.
    if (const Value* given = config.peek("algorithm.scale_actions"); given != nullptr && given->text == "false")
      config.skip("algorithm.scale_actions");
    for (const char* key : {"algorithm.scale_actions", "algorithm.bounds_weight", "algorithm.initial_log_std"})
      config.inapplicable(key, "applies to continuous actions only; remove it");
  }
  config.fix_on_resume("algorithm.scale_actions");
  return settings;
}

std::shared_ptr<const AlgorithmConfig> make_ppo_config(const PpoSettings& settings) {
  return std::make_shared<PpoConfig>(settings);
}

std::shared_ptr<const AlgorithmConfig> read_ppo(ConfigReader& config, const AlgorithmContext& context) {
  const EnvSpec* env_spec = context.env_spec;
  const NetworkSettings network = read_actor_critic_network(config, context);
  const auto is_one_hot = [](const ObservationEntry& entry) { return !entry.one_hot.sizes.empty(); };
  const JobSummary job{context.slots, context.total_steps, !network.filters.empty(), !network.lstm.empty(),
                       env_spec != nullptr && std::ranges::all_of(env_spec->spaces().observations, is_one_hot)};
  ActorCriticDefaults defaults = ppo_defaults(job);
  // Whichever of the two is left out follows the other.
  defaults.rollout_steps = default_rollout_steps(config, defaults.rollout_steps);
  PpoSettings settings = read_actor_critic(config, context, defaults, true);
  settings.network = network;
  read_minibatches(config, defaults.epochs, default_minibatches(job, settings.rollout_steps), settings);
  settings.clip_range = read_schedule(config, "algorithm.clip_range", {0.2}, Interval::above(0));
  settings.clip_value = config.flag("algorithm.clip_value", defaults.clip_value);
  read_optimizer(config, 0.5, 1e-5, settings.optimizer);
  read_desired_kl(config, settings);
  // The margin of one half is Spinning Up's and Stable-Baselines3's, so their values carry over.
  settings.optimizer.max_kl =
      static_cast<float>(1.5 * config.optional_real("algorithm.target_kl", "null", Interval::above(0)).value_or(0));
  return make_ppo_config(settings);
}

}  // namespace lockstep
