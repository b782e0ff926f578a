#pragma once

#include "algorithms/learner.hpp"

namespace lockstep {

// Distributed distributional DDPG (Barth-Maron et al., 2018) with the choices of Acme's d4pg. `env_spec` is null when
// the environment is unknown, which is an error already.
std::shared_ptr<const AlgorithmConfig> read_d4pg(ConfigReader& config, const EnvSpec* env_spec, Index slots);

}  // namespace lockstep
