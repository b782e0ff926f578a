#pragma once

#include "algorithms/algorithm_config.hpp"

namespace lockstep {

// Advantage actor-critic, the synchronous form of A3C (Mnih et al., 2016), with the choices of baselines' a2c. It is
// PPO's learner taking one step on each rollout, where every probability ratio is 1 and nothing is clipped.
std::shared_ptr<const AlgorithmConfig> read_a2c(ConfigReader& config, const AlgorithmContext& context);

}  // namespace lockstep
