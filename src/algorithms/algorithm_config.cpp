#include "algorithms/algorithm_config.hpp"

#include <algorithm>

namespace lockstep {

NetworkSettings read_network_for(ConfigReader& config, const EnvSpec* env_spec, NetworkKeys keys,
                                 NetworkSettings defaults) {
  if (env_spec == nullptr) return read_network(config, nullptr, keys, std::move(defaults));
  Observed observed{env_spec->spaces()};
  for (Index entry = 0; entry < std::ssize(env_spec->spaces().observations); ++entry) {
    const std::optional<ValueRange> range = env_spec->value_range(entry);
    observed.ranges.push_back(range ? std::optional(Interval{range->low, range->high}) : std::nullopt);
  }
  return read_network(config, &observed, keys, std::move(defaults));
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
