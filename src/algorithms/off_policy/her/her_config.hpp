#pragma once

#include "algorithms/algorithm_config.hpp"

namespace lockstep {

// DDPG (Lillicrap et al., 2016) with hindsight experience replay (Andrychowicz et al., 2017), and the choices of
// baselines' her.
std::shared_ptr<const AlgorithmConfig> read_her(ConfigReader& config, const AlgorithmContext& context);

}  // namespace lockstep
