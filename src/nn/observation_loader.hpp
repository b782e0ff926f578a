#pragma once

#include <optional>

#include "device/staged.hpp"
#include "nn/network.hpp"
#include "nn/policy_description.hpp"
#include "nn/running_moments.hpp"

namespace lockstep {

// Turns raw observation records into the inputs of a network, and keeps the normaliser that this takes.
class ObservationLoader {
 public:
  // `description` outlives it.
  ObservationLoader(const MemoryScope& memory, const PolicyDescription& description);

  // Null when observations are not normalised.
  RunningMoments* moments() { return moments_ ? &*moments_ : nullptr; }
  // From now on it counts into, and uploads, the same moments as `other`.
  void share_moments(const ObservationLoader& other) { moments_ = other.moments_; }
  // Counts host-side records towards the normaliser's next update.
  void observe(std::span<const std::byte> records);
  // Queues the copies that give the device the present normaliser.
  void sync_to_device(Device& device);
  // Into any network that starts with the description's inputs.
  void load(Device& device, const Records& records, const Network& network) const;
  // For a kernel that reads the vector input itself. If the entries take more than one launch, it queues those, and
  // the result reads the network's input.
  LoadObservations vector_load(Device& device, const Records& records, const Network& network) const;
  bool has_one_vector_load() const { return runs_.size() == 1; }
  // Queues SumObservations of every vector entry.
  void queue_sums(Device& device, const Records& records, DeviceSpan<const Ending> endings,
                  DeviceSpan<double> sums) const;

 private:
  // Vector entries of one type that follow each other in a record.
  struct VectorRun {
    Bytes offset = 0;
    DType type = DType::kFloat32;
    Range columns;
  };

  LoadObservations load_of(const VectorRun& run, const Records& records, DeviceSpan<float> input) const;

  const PolicyDescription& description_;
  Bytes record_bytes_;
  Index vector_width_;
  Index vector_input_;
  std::vector<VectorRun> runs_;
  std::optional<RunningMoments> moments_;
  std::span<float> host_normalizer_;  // means, then inverse deviations
  DeviceSpan<float> normalizer_;
  Staged<double> exact_means_;
  std::vector<PlaneChannel> channel_list_;  // of all entries of planes in turn
  std::span<PlaneChannel> host_channels_;
  DeviceSpan<PlaneChannel> channels_;
};

}  // namespace lockstep
