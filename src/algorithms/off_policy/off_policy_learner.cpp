#include "algorithms/off_policy/off_policy_learner.hpp"

namespace lockstep {

void read_learning_rate(ConfigReader& config, double adam_epsilon, OffPolicySettings& settings) {
  settings.learning_rate = read_schedule(config, "algorithm.learning_rate", settings.learning_rate, {0, 1});
  settings.optimizer.learning_rate = static_cast<float>(settings.learning_rate.initial);
  read_optimizer(config, settings.optimizer.max_grad_norm, adam_epsilon, settings.optimizer);
}

UpdateStats OffPolicyLearner::learn(const Runtime& runtime, const Position& position) {
  after_rollout(runtime, position);
  const ReplayFill fill = sampler_.fill(runtime.world, priorities(), stored(), is_shortened());
  if (fill.is_shortened && warning().empty()) warn(fill.describe_shortening(settings_.replay));
  metrics_.assign(1, {"replay_items", fill.items});
  if (!fill.is_warm) return {0, metrics_, warning()};

  begin_updates(runtime.device, settings_.learning_rate.share_at(position));
  sampler_.set_importance_exponent(settings_.replay.importance_exponent_at(position.remaining));
  metrics_.push_back({"learning_rate", settings_.learning_rate.at(position)});
  for (Index number = 0; number < settings_.updates; ++number) {
    update(runtime, sampler_.draw(runtime.world, priorities()));
    if (sampler_.batches() % settings_.target_every != 0) continue;
    for (const TrainState& state : networks()) state.update_target(runtime.device, settings_.target_rate);
  }
  const Index updates = summarize(runtime, metrics_);
  return {updates, metrics_, warning()};
}

}  // namespace lockstep
