#pragma once

#include "env/agent_groups.hpp"
#include "env/environment.hpp"

namespace lockstep {

// The environment as players who all observe and act at every step, which is how R2D2 learns. `everyone` has an
// `acting` entry. One who waits has a single option, which is ignored, and one who is absent sees zeros too.
std::shared_ptr<const EnvSpec> with_simultaneous_agents(std::shared_ptr<const EnvSpec> joint,
                                                        const AgentGroup& everyone);

}  // namespace lockstep
