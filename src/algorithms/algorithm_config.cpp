#include "algorithms/algorithm_config.hpp"

#include <algorithm>

namespace lockstep {

namespace {

std::optional<Interval> declared_range(const EnvSpec& env_spec, Index entry) {
  const std::optional<ValueRange> range = env_spec.value_range(entry);
  return range ? std::optional(Interval{range->low, range->high}) : std::nullopt;
}

}  // namespace

NetworkSettings read_network_for(ConfigReader& config, const EnvSpec* env_spec, const NetworkKeys& keys,
                                 NetworkSettings defaults) {
  if (env_spec == nullptr) return read_network(config, nullptr, keys, std::move(defaults));
  Observed observed{env_spec->spaces()};
  for (Index entry = 0; entry < std::ssize(env_spec->spaces().observations); ++entry)
    observed.ranges.push_back(declared_range(*env_spec, entry));
  return read_network(config, &observed, keys, std::move(defaults));
}

NetworkSettings read_network_for_groups(ConfigReader& config, const EnvSpec& env_spec, const AgentSettings& agents,
                                        const NetworkKeys& keys) {
  Spaces all{.actions = agents.groups.front().spaces.actions};
  Observed observed{all};
  for (const AgentGroup& group : agents.groups) {
    const std::string prefix = agents.entry_prefix(group);
    for (std::size_t entry = 0; entry < group.sources.size(); ++entry) {
      all.observations.emplace_back(group.spaces.observations[entry]).name.insert(0, prefix);
      observed.ranges.push_back(group.sources[entry] < 0 ? Interval{0, 1}
                                                         : declared_range(env_spec, group.sources[entry]));
    }
    for (const std::string& name : group.critic_entries) observed.critic_entries.push_back(prefix + name);
  }
  return read_network(config, &observed, keys, {});
}

void read_optimizer(ConfigReader& config, double max_grad_norm, double adam_epsilon, OptimizerSettings& optimizer) {
  optimizer.max_grad_norm = config.real32("algorithm.max_gradient_norm", max_grad_norm, Interval::at_least(0));
  optimizer.weight_decay = config.real32("algorithm.weight_decay", 0, Interval::at_least(0));
  if (optimizer.method != OptimizerMethod::kAdam) return;
  MomentSettings& moments = optimizer.moments;
  moments.beta1 = config.real("algorithm.adam_beta1", moments.beta1, {0, 0.999999});
  moments.beta2 = config.real("algorithm.adam_beta2", moments.beta2, {0, 0.999999});
  moments.epsilon = config.real32("algorithm.adam_epsilon", adam_epsilon, {1e-12, 1});
}

EpsilonSchedule read_epsilon(ConfigReader& config, const AlgorithmContext& context, double initial,
                             std::optional<double> last, double fraction) {
  initial = config.real("algorithm.epsilon", initial, {0, 1});
  last = last ? config.real("algorithm.epsilon_final", std::min(*last, initial), {0, 1})
              : config.optional_real("algorithm.epsilon_final", "null", {0, 1});
  fraction = config.real("algorithm.epsilon_fraction", fraction, Interval::above(0, 1));
  return {initial, last.value_or(initial),
          fraction * static_cast<double>(context.total_steps) / static_cast<double>(context.slots)};
}

void require_discrete_action(ConfigReader& config, const EnvSpec* env_spec, bool one_player) {
  if (env_spec == nullptr) return;
  const Spaces& spaces = env_spec->spaces();
  if (!spaces.agents.empty() || (one_player && spaces.players != 1)) {
    config.complain("env.id", "has several players, and this algorithm trains one; try ppo, mappo or r2d2");
  } else if (spaces.actions.size() != 1 || spaces.actions.front().kind != ActionSpec::Kind::kDiscrete) {
    config.complain("algorithm.name", fmt::format("needs one discrete action, and the environment {}; try ppo{}",
                                                  spaces.describe(), spaces.continuous_width() > 0 ? " or sac" : ""));
  }
}

bool has_large_vectors(const EnvSpec* env_spec, const NetworkInputs& inputs) {
  constexpr double kLarge = 10;
  if (env_spec == nullptr) return false;
  const PolicyDescription policy = PolicyDescription::with_inputs(env_spec->spaces(), inputs);
  for (Index entry = 0; entry < std::ssize(policy.spaces.observations); ++entry) {
    const std::optional<ValueRange> range = env_spec->value_range(entry);
    if (range && policy.is_vector(policy.spaces.observations[entry]) && std::max(-range->low, range->high) > kLarge)
      return true;
  }
  return false;
}

}  // namespace lockstep
