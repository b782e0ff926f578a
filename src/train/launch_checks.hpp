#pragma once

#include "runtime/read_settings.hpp"

// Mistakes that only a comparison between ranks can show. Every rank calls these, and all throw the same SharedError.
namespace lockstep {

// Refuses ranks that were given different configs, overrides or options.
void check_same_request(const Group& world, const TrainRequest& request);

// Refuses a run folder that is not one and the same to all ranks. It need not exist yet, and nothing is left behind.
void check_all_reach_folder(const Group& world, const Path& run);

}  // namespace lockstep
