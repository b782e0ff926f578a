#pragma once

#include "algorithms/on_policy/on_policy_learner.hpp"
#include "algorithms/on_policy/ppo/ppo_config.hpp"
#include "nn/distribution_head.hpp"

namespace lockstep {

// Proximal policy optimisation (Schulman et al., 2017) with the choices of baselines' ppo2.
class Ppo final : public OnPolicyLearner {
 public:
  // `settings` outlives it.
  Ppo(const RolloutContext& context, const PpoSettings& settings);

 private:
  UpdateControl control_at(const Position& position) const override;
  void prepare_updates(const Runtime& runtime) override;
  void prepare_made_up_updates(Device& device) override;
  void add_gradient(Device& device, const Records& records, const Batch& batch) const override;
  bool add_gradient_in_tiles(Device& device, const Records& records) const override;
  bool is_fused() const override { return policy().fused() != nullptr; }
  void add_fused_gradient(Device& device, const ChooseSamples& samples, const Records& records) const override;
  void queue_statistics(Device& device) override { device.download(host_log_std_, log_std()); }
  void add_metrics(const UpdateControl& outcome, const Position& position, std::vector<Metric>& metrics) const override;

  DeviceSpan<float> log_std() const { return head_.log_std_in(agent().network, agent().network.parameters()); }
  PpoLoss loss_of(const Records& records) const;
  MlpPpoGradient fused_kernel(Device& device, const Mlp& mlp, const Records& records) const;

  const PpoSettings& settings_;
  const DistributionHead& head_;
  Index partials_;  // sums of each minibatch's advantages that the device takes side by side
  DeviceSpan<double> partial_sums_;
  Staged<double> advantage_totals_;
  DeviceSpan<Standardization> standardizations_;
  DeviceSpan<float> old_log_std_;  // for the exact KL divergence
  std::span<float> host_log_std_;
  DeviceSpan<float> log_std_gradients_;
  DeviceSpan<float> block_totals_;  // of the fused kernel
  std::optional<FusedMlp> cpu_mlp_;
  DeviceSpan<float> cpu_scratch_;
};

}  // namespace lockstep
