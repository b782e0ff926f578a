#pragma once

#include "algorithms/algorithm_config.hpp"

namespace lockstep {

// Distributed distributional DDPG (Barth-Maron et al., 2018) with the choices of Acme's d4pg.
std::shared_ptr<const AlgorithmConfig> read_d4pg(ConfigReader& config, const AlgorithmContext& context);

}  // namespace lockstep
