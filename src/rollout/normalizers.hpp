#pragma once

#include "distributed/group.hpp"
#include "rollout/column_totals.hpp"
#include "rollout/trajectory.hpp"

namespace lockstep {

// Adds every rank's pending samples to the moments. `what` names them for an error, as in "a reward".
void all_reduce_moments(RunningMoments& moments, const Group& world, const char* what);

// Adds what every rank's policy has observed to the normaliser, and queues its upload.
void update_observation_normalizer(Policy& policy, Device& device, const Group& world);

// Counts a trajectory's observations towards the normaliser where they are, on the device.
class ObservationSums {
 public:
  // `trajectory` outlives it.
  ObservationSums(const MemoryScope& memory, ObservationLoader& loader, const Trajectory& trajectory,
                  Bytes record_bytes);

  void queue(Device& device) const;
  // After queue() and a wait, in place of ObservationLoader::observe().
  void add_to_moments() const;

 private:
  ObservationLoader& loader_;
  const Trajectory& trajectory_;
  Records records_;
  ColumnTotals sums_;
};

}  // namespace lockstep
