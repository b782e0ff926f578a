#pragma once

#include <string>
#include <vector>

#include "env/env_context.hpp"
#include "env/environment.hpp"
#include "env/python/python_settings.hpp"

namespace lockstep {

// What a trial worker showed of an environment.
struct ProbeResult {
  Spaces spaces;
  std::vector<Packing> packings;   // of each observation entry
  std::vector<ValueRange> ranges;  // of each observation entry
  std::vector<std::string> notes;
  bool has_goals = false;
  bool has_goal_endings = false;
  std::string goal_fault;
  bool needs_observation_normalizer = false;
  bool needs_reward_normalizer = false;
  bool tells_success = false;  // in the info of its first reset or step
  std::string description;     // the spaces as the worker describes them, for later workers to compare theirs with
  Bytes worker_bytes = 0;      // of a worker with its first slot
  Bytes slot_bytes = 0;        // of each further slot
  Bytes library_bytes = 0;     // which all workers share
  Shape frame_shape = {};
};

// Starts a worker the first time that a job asks about an environment.
ProbeResult probe(const PythonSettings& settings, EnvContext& context);

// For giving the other ranks what one has found.
std::string serialize_probed(const EnvContext& context);
std::map<std::string, std::string> deserialize_probed(const std::string& text);

}  // namespace lockstep
