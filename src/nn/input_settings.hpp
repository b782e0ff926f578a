#pragma once

#include <optional>

#include "config/reader.hpp"
#include "nn/policy_description.hpp"

namespace lockstep {

// What a network is to read.
struct Observed {
  const Spaces& spaces;
  std::vector<std::optional<Interval>> ranges;   // by entry, where the environment declares one
  std::vector<std::string> critic_entries = {};  // which no key can show to the policy
};

// How the network takes each observation entry: as network.inputs says, or else by its type, bounds and shape.
// `observed` is null when the environment is unknown.
NetworkInputs read_inputs(ConfigReader& config, const Observed* observed, bool has_critic);

// The choices for the entries whose names start with `prefix`, which is taken off.
NetworkInputs inputs_within(const NetworkInputs& all, const std::string& prefix);

// The value of network.inputs that gives this policy's choices.
std::string inputs_yaml(const PolicyDescription& description);

}  // namespace lockstep
