#pragma once

#include "checkpoint/state_files.hpp"
#include "nn/policy.hpp"

namespace lockstep {

class PolicyFile;

// Where a policy's numbers are, for loading it to act with.
struct StoredPolicy {
  explicit StoredPolicy(const PolicyFile& file);

  // `policy` has been made from the description.
  void load(Policy& policy, Device& device, const StateFiles& files) const;

  Path model;
  std::string prefix;
  PolicyDescription description;
};

// One for each group of agents. It takes what find_model() does.
std::vector<StoredPolicy> list_policies(const Path& checkpoint);

}  // namespace lockstep
