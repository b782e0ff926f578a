#pragma once

#include <optional>

#include "algorithms/on_policy/on_policy_config.hpp"
#include "algorithms/on_policy/packed_slices.hpp"

namespace lockstep {

// An on-policy algorithm's loss on some samples of the trajectory.
class SampleLoss {
 public:
  virtual ~SampleLoss() = default;

  // After a forward pass on the records, adds their gradient and their loss statistics.
  virtual void add_gradient(Device& device, const Records& records, const Batch& batch) const = 0;
  // On a CPU: does the forward pass too, if it has a fused way, and says whether it has.
  virtual bool add_gradient_in_tiles(Device& /*device*/, const Records& /*records*/) const { return false; }
  // Whether one kernel can choose the samples and do all of that, in add_fused_gradient().
  virtual bool is_fused() const { return false; }
  virtual void add_fused_gradient(Device& /*device*/, const ChooseSamples& /*samples*/,
                                  const Records& /*records*/) const {}
};

// Takes a minibatch through a loss: in micro-batches, or in the slices of a recurrent policy.
class MinibatchGradient {
 public:
  MinibatchGradient(const RolloutContext& context, const OnPolicySettings& settings, const TrainState& agent,
                    const Minibatches& minibatches, const SampleLoss& loss);

  // Whether it reads the minibatch's number from the device, so that one graph serves them all.
  bool can_be_captured() const;
  // After each shuffle.
  void prepare(Device& device);
  void queue(Device& device, Index minibatch) const;

 private:
  Records records_of(DeviceSpan<const Index> samples) const;
  void add_samples(Device& device, DeviceSpan<const Index> samples, const Batch& batch) const;
  void add_without_padding(Device& device, Index minibatch) const;
  void add_slices(Device& device) const;
  void add_packed_slices(Device& device, Index minibatch) const;

  const OnPolicySettings& settings_;
  const Policy& policy_;
  const Trajectory& trajectory_;
  const TrainState& agent_;
  Minibatches minibatches_;
  const SampleLoss& loss_;
  Bytes record_bytes_;
  DeviceSpan<Index> samples_;  // of a micro-batch

  // A recurrent policy's slices are cut where episodes end and packed, as cuDNN and CPUs take them, or else kept whole.
  std::optional<PackedSlices> packed_;
  std::span<std::int32_t> slice_lengths_;
  DeviceSpan<std::uint8_t> resets_;
  DeviceSpan<Index> first_states_;
};

}  // namespace lockstep
