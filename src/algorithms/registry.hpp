#pragma once

#include "algorithms/algorithm_config.hpp"

namespace lockstep {

// Reads the algorithm, network and replay sections. Null if `config` has noted a problem that leaves them unknown.
std::shared_ptr<const AlgorithmConfig> read_algorithm(ConfigReader& config, const AlgorithmContext& context);
// Of the algorithm that the config names, which the environment must know first.
AgentTraining agent_training(const ConfigReader& config);

}  // namespace lockstep
