#pragma once

#include <string>

#include "distributed/group.hpp"

namespace lockstep {

struct Diagnosis {
  std::string report;
  bool healthy = true;
};

// The build, the machine and a self-check of each rank's device, with advice. Every rank calls it.
Diagnosis diagnose(const Group& world);

}  // namespace lockstep
