#pragma once

#include "nn/observation_loader.hpp"

namespace lockstep {

// What a policy is to work out for some records. Whatever is empty is left out.
struct Acting {
  DeviceSpan<float> actions = {};
  // With these the actions are samples to learn from, which scale_samples() turns into the environment's.
  DeviceSpan<float> log_probabilities = {};
  std::optional<Exploration> exploration = {};  // without it the actions are the most likely ones
  DeviceSpan<float> values = {};
  // A recurrent policy's, a row for each record. They move on by a step if actions are asked for.
  DeviceSpan<float> states = {};
};

// From raw observation records to actions and values. Batches beyond the network's room are taken in pieces.
class Policy {
 public:
  Policy(const MemoryScope& memory, PolicyDescription description, WorkspaceLimits limits);
  Policy(const Policy&) = delete;
  Policy& operator=(const Policy&) = delete;

  const PolicyDescription& description() const { return description_; }
  const Network& network() const { return network_; }
  ObservationLoader& loader() { return loader_; }
  // Of each column of an action, once published. Empty if actions are not scaled.
  std::span<const ActionRange> ranges() const { return host_ranges_; }
  DeviceSpan<const ActionRange> device_ranges() const { return ranges_; }
  void scale_samples(std::span<float> action_rows) const;

  // Gives the device the head layout and the normaliser. Call it before the first use and when the moments change.
  void sync_to_device(Device& device);

  void act(Device& device, DeviceSpan<const std::byte> records, const Acting& wanted) const;

  // For learning: runs the whole network on the chosen records, which make sequences of these lengths if it is
  // recurrent.
  ActionDistribution forward(Device& device, DeviceSpan<const std::byte> records, DeviceSpan<const Index> chosen,
                             std::span<const std::int32_t> lengths = {}) const;
  // The log deviations' part of the parameters or of their gradient; empty if there are none.
  DeviceSpan<float> log_std_in(DeviceSpan<float> flat) const;

 private:
  void lay_out_heads();
  ActionDistribution distribution(const Records& records) const;
  void choose(Device& device, const Records& chunk, Index first, const Acting& wanted) const;

  PolicyDescription description_;
  Bytes record_bytes_;
  Index action_width_;
  Index state_width_;
  Network network_;
  ObservationLoader loader_;
  std::span<HeadLayout> host_heads_;
  DeviceSpan<HeadLayout> heads_;
  std::span<std::uint8_t> host_uses_;
  DeviceSpan<std::uint8_t> uses_;
  std::span<ActionRange> host_ranges_;
  DeviceSpan<ActionRange> ranges_;
};

}  // namespace lockstep
