#include "algorithms/on_policy/pqn/pqn_config.hpp"

#include <numeric>

#include "algorithms/on_policy/pqn/pqn.hpp"
#include "nn/architectures.hpp"

namespace lockstep {
namespace {

class PqnConfig final : public OnPolicyConfig {
 public:
  explicit PqnConfig(const OnPolicySettings& settings) : OnPolicyConfig(settings), settings_(settings) {}

  PolicyDescription describe_policy(const Spaces& spaces) const override {
    PolicyDescription description =
        with_q_network(PolicyDescription::with_inputs(spaces, network().inputs), network(), false);
    description.normalize_observations = settings_.normalize_observations;
    return description;
  }

  std::unique_ptr<Learner> make_rollout_learner(const RolloutContext& context) const override {
    return std::make_unique<Pqn>(context, settings_);
  }

 private:
  OnPolicySettings settings_;
};

}  // namespace

std::shared_ptr<const AlgorithmConfig> read_pqn(ConfigReader& config, const AlgorithmContext& context) {
  OnPolicySettings settings;
  settings.network = read_network_for(
      config, context.env_spec, {.lstm = true, .nature_cnn = true},
      {.hidden = {128, 128}, .activation = Activation::kRelu, .layer_norm = LayerNorm::kAll, .convolution_norm = true});
  const bool convolves = !settings.network.filters.empty();
  read_rollout(config, context, default_rollout_steps(config, convolves ? 128 : 64), false, settings);
  read_minibatches(config, 4, std::gcd<Index>(settings.rollout_steps, 4), settings);
  settings.learning_rate = read_schedule(config, "algorithm.learning_rate", {2.5e-4, Schedule::Shape::kLinear}, {0, 1});
  settings.advantages.gamma = config.real("algorithm.gamma", 0.99, {0, 1});
  settings.advantages.gae_lambda = config.real("algorithm.q_lambda", 0.65, {0, 1});
  read_optimizer(config, 10, 1e-8, settings.optimizer);
  settings.noise.epsilon = read_epsilon(config, context, 1, convolves ? 0.01 : 0.05, convolves ? 0.1 : 0.2);
  require_discrete_action(config, context.env_spec, true);
  return std::make_shared<PqnConfig>(settings);
}

}  // namespace lockstep
