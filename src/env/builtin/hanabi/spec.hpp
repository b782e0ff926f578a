#pragma once

#include "config/reader.hpp"
#include "env/environment.hpp"

namespace lockstep::hanabi {

std::shared_ptr<const EnvSpec> read_full_game(ConfigReader& config);
std::shared_ptr<const EnvSpec> read_small_game(ConfigReader& config);

}  // namespace lockstep::hanabi
