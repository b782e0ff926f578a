#include "algorithms/on_policy/on_policy_learner.hpp"

#include <array>

namespace lockstep {

OnPolicyLearner::OnPolicyLearner(const RolloutContext& context, const OnPolicySettings& settings)
    : settings_(settings),
      policy_(context.policy),
      trajectory_(context.trajectory),
      seed_(context.seed),
      agent_(add_network(context.memory, "", policy_.network(), settings.optimizer, Target::kNone)),
      optimizer_step_(add_optimizer_step({&agent_})),
      estimator_(context, settings.advantages),
      adapted_learning_rate_(settings.learning_rate.initial),
      order_(context.memory.device<std::int32_t>("minibatches/order",
                                                 {settings.epochs, settings.rollout_steps, trajectory_.rows.count})),
      minibatches_{order_, trajectory_.rows.count, order_.size() / settings.updates()},
      row_stats_(
          context.memory.device<float>("activations/loss statistics", {policy_.network().max_rows(), kLossStatsWidth})),
      gradient_(context, settings, agent_, minibatches_, *this) {
  metrics_.reserve(16);  // so that learning does not allocate
  if (settings.optimizer.desired_kl > 0) context.memory.save("optimizer/learning_rate", adapted_learning_rate_);
  if (policy_.loader().moments() == nullptr) return;
  observation_sums_.emplace(context.memory, policy_.loader(), trajectory_, policy_.description().spaces.record_bytes());
}

// From which a gradient is not zero. Random floats are finite numbers in every other type too.
void OnPolicyLearner::make_up_samples(Device& device) {
  device.launch(FillNormal{trajectory_.observations.as<float>()});
  device.launch(FillNormal{estimator_.advantages()});
  for (const DeviceSpan<float> array : {trajectory_.actions, trajectory_.head_outputs, trajectory_.values})
    device.launch(Fill{array, 0});
  shuffle(device, 0);
  prepare_made_up_updates(device);
}

void OnPolicyLearner::begin_halted(Device& device) {
  UpdateControl control = control_at({});
  control.halt = Halt::kWarmUp;
  agent_.optimizer.begin(device, control);
}

DeviceSpan<const float> OnPolicyLearner::queue_trial_gradient(Device& device) {
  make_up_samples(device);
  begin_halted(device);
  gradient_.queue(device, 0);
  return agent_.backward.gradient();
}

void OnPolicyLearner::capture_updates(const Runtime& runtime, GraphCapturer& capturer) {
  // Micro-batches may differ between ranks, and all must make the same trial.
  std::array cannot = {runtime.reducer.can_be_captured() && gradient_.can_be_captured() ? 0.0 : 1.0};
  runtime.world.all_reduce_max(cannot);
  if (cannot[0] > 0) return;
  make_up_samples(runtime.device);
  capturer.warm_up(runtime.device, updates_graph_,
                   trial_of_updates(
                       runtime.device, [&] { update(runtime, 0); }, updates_between_checks()));
}

void OnPolicyLearner::warm_up(const Runtime& runtime, GraphCapturer& capturer) {
  Device& device = runtime.device;
  if (capturer.is_enabled() && gradient_.can_be_captured() && !updates_graph_.is_captured()) {
    queue_trial_gradient(device);
    capturer.warm_up(device, gradient_graph_,
                     {.name = "the gradient",
                      .work = [&] { gradient_.queue(device, 0); },
                      .results = {agent_.backward.totals().as<std::byte>()},
                      .prepare = [&] { agent_.backward.zero_gradient(device); }});
  }
  shuffle(device, 0);
  prepare_updates(runtime);
  begin_halted(device);
  update(runtime, 0);
  device.synchronize();
}

void OnPolicyLearner::queue_after_rollout(Device& device) {
  estimator_.queue_return_sums(device);
  if (observation_sums_) observation_sums_->queue(device);
}

UpdateStats OnPolicyLearner::learn(const Runtime& runtime, const Position& position) {
  Device& device = runtime.device;
  estimator_.estimate(runtime);
  shuffle(device, position.iteration);
  prepare_updates(runtime);
  UpdateControl control = control_at(position);
  control.learning_rate = static_cast<float>(settings_.optimizer.desired_kl > 0 ? adapted_learning_rate_
                                                                                : settings_.learning_rate.at(position));
  agent_.optimizer.begin(device, control);

  const CapturedGraph none;
  const CapturedGraph& graph = runtime.reducer.can_be_captured() ? updates_graph_ : none;
  for (Index first = 0; first < settings_.updates(); first += updates_between_checks()) {
    if (first > 0 && agent_.optimizer.outcome(device).halt != Halt::kNone) break;
    Index minibatch = first;
    graph.run(
        device, [&] { update(runtime, minibatch++); }, updates_between_checks());
  }
  queue_statistics(device);
  const UpdateControl& outcome = finish_updates(device, agent_);
  adapted_learning_rate_ = outcome.learning_rate;
  metrics_.clear();
  add_metrics(outcome, position, metrics_);
  metrics_.insert(metrics_.end(), {{"gradient_norm", outcome.mean_gradient_norm()},
                                   {"learning_rate", outcome.learning_rate},
                                   {"explained_variance", estimator_.explained_variance(runtime.world)}});
  // Only now, since learning must see the inputs that acting saw.
  if (observation_sums_) observation_sums_->add_to_moments();
  update_observation_normalizer(policy_, device, runtime.world);
  return {outcome.applied, metrics_};
}

// For all epochs at once.
void OnPolicyLearner::shuffle(Device& device, Index iteration) {
  const Index run_length = policy_.network().graph().state_width() > 0 ? settings_.slice_steps() : 1;
  device.launch(
      ShuffleSteps{order_, settings_.epochs, settings_.rollout_steps, trajectory_.rows, seed_, iteration, run_length});
  gradient_.prepare(device);
}

void OnPolicyLearner::update(const Runtime& runtime, Index minibatch) {
  gradient_graph_.run(runtime.device, [&] { gradient_.queue(runtime.device, minibatch); });
  apply_gradients(runtime, optimizer_step_);
}

}  // namespace lockstep
