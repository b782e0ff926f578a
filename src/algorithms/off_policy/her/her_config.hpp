#pragma once

#include "algorithms/learner.hpp"

namespace lockstep {

// DDPG (Lillicrap et al., 2016) with hindsight experience replay (Andrychowicz et al., 2017), and the choices of
// baselines' her. `env_spec` is null when the environment is unknown, which is an error already.
std::shared_ptr<const AlgorithmConfig> read_her(ConfigReader& config, const EnvSpec* env_spec, Index slots);

}  // namespace lockstep
