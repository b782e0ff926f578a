#pragma once

#include "runtime/settings.hpp"

namespace lockstep {

// `lockstep plan`'s options. With neither `nodes` nor `gpus` it means this machine.
struct MachineDescription {
  std::optional<Index> ranks;
  std::optional<Index> nodes;
  std::optional<std::string> gpus;  // on each node: "8x80GiB"
};

Machine describe_machine(const MachineDescription& description, const Settings& settings);

// A rank per GPU of this machine, or 2 on CPUs, and no more than there are slots.
Index default_ranks(const Settings& settings);

}  // namespace lockstep
