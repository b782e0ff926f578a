#include "rollout/multi_agent_collector.hpp"

#include "rollout/act_and_step.hpp"

namespace lockstep {

std::optional<double> mean_return(const VectorEnv& envs, Index slot, std::span<const Index> agents,
                                  std::span<const Side> sides, Side side) {
  InfoTotal total;
  for (const Index agent : agents) {
    const std::optional<double> own = envs.agent_return(slot, agent);
    if (own && envs.of_slot(sides, slot)[agent] == side) total = {total.sum + *own, total.count + 1};
  }
  return total.count > 0 ? std::optional(total.sum / total.count) : std::nullopt;
}

MultiAgentCollector::MultiAgentCollector(const MemoryScope& memory, VectorEnv& envs, const AgentSettings& settings,
                                         const TrajectorySpec& spec)
    : envs_(envs),
      settings_(settings),
      spec_(spec),
      frozen_(2 * settings.groups.size()),
      returns_(memory.host<InfoTotal>("actors/group_returns", {std::ssize(settings.groups)})) {
  const Shape shape = {envs.slots().count, envs.spaces().agent_count()};
  sides_ = memory.host<Side>("actors/sides", shape);
  if (settings.self_play.pool == 0) return;
  memory.save("actors/is_opponent", StateScope::kSharded,
              std::span(reinterpret_cast<std::uint8_t*>(sides_.data()), sides_.size()), shape);
}

const Trajectory& MultiAgentCollector::add_group(const MemoryScope& memory, const Actor& actor) {
  const std::vector<Index>& agents = settings_.groups[rollouts_.size()].members;
  if (settings_.self_play.pool > 0) pools_.emplace_back(actor, agents, sides_, settings_.self_play);
  return rollouts_.emplace_back(memory, actor, agents, sides_, spec_).trajectory();
}

void MultiAgentCollector::capture(Device& device, GraphCapturer& capturer, const EpisodeKeys& keys) {
  envs_.set_keys(keys);
  for (GroupRollout& rollout : rollouts_) rollout.capture(device, capturer);
  for (OpponentPool& pool : pools_) pool.capture(device, capturer);
}

void MultiAgentCollector::warm_up(Device& device) {
  for (const GroupRollout& rollout : rollouts_) rollout.actor().warm_up(device);
  for (OpponentPool& pool : pools_) pool.warm_up(device);
}

void MultiAgentCollector::collect(Device& device, Index iteration, Index job_step) {
  auto frozen = frozen_.begin();
  for (OpponentPool& pool : pools_) {
    pool.prepare(device, envs_.keys().seed, iteration, job_step);
    (frozen++)->emplace(pool.actor().policy().network(), device);
  }
  for (GroupRollout& rollout : rollouts_) {
    (frozen++)->emplace(rollout.actor().policy().network(), device);
    rollout.begin(device);
  }
  act_and_step(
      device, envs_, spec_.steps,
      [&](Index slot_group, Index step) { start_step(device, slot_group, iteration * spec_.steps + step); },
      [&](Index slot_group, Index /*step*/) { send_step(envs_.group(slot_group)); },
      [&](Index slot_group, Index /*step*/) { receive_step(device, envs_.group(slot_group)); });
  for (GroupRollout& rollout : rollouts_) rollout.end(device);
  for (std::optional<Network::FrozenWeights>& weights : frozen_) weights.reset();
}

void MultiAgentCollector::upload_trajectories(Device& learning) const {
  for (const GroupRollout& rollout : rollouts_) rollout.upload(learning);
}

void MultiAgentCollector::draw_sides(Index slot, Index step) {
  Random random(envs_.keys().seed, Purpose::kLearningTeams, envs_.slots().first + slot, step);
  const bool meets_pool = random.uniform() >= settings_.self_play.latest_share;
  const std::span<Side> sides = envs_.of_slot(sides_, slot);
  std::ranges::fill(sides, meets_pool ? Side::kOpponent : Side::kOwn);
  for (const Index agent : settings_.teams[random.below(std::ssize(settings_.teams))].members)
    sides[agent] = Side::kOwn;
}

void MultiAgentCollector::start_step(Device& device, Index slot_group, Index step) {
  const Range slots = envs_.group(slot_group);
  for (Index slot = slots.first; slot < slots.end() && !pools_.empty(); ++slot) {
    if (envs_.is_starting(slot)) draw_sides(slot, step);
  }
  for (GroupRollout& rollout : rollouts_) {
    rollout.start_turns(device, slots);
    rollout.actor().queue_actions(device, slot_group, ActMode::kExplore, step);
  }
  for (const OpponentPool& pool : pools_) {
    pool.actor().observe(device, slots);
    pool.actor().queue_actions(device, slot_group, ActMode::kExplore, step);
  }
}

void MultiAgentCollector::send_step(Range slots) {
  for (const GroupRollout& rollout : rollouts_) rollout.actor().deliver(slots);
  for (const OpponentPool& pool : pools_) pool.actor().deliver(slots);
  envs_.send(slots);
}

void MultiAgentCollector::receive_step(Device& device, Range slots) {
  envs_.receive(slots);
  for (GroupRollout& rollout : rollouts_) rollout.after_step(device, slots);
  for (Index slot = slots.first; slot < slots.end(); ++slot) {
    if (envs_.ended(slot)) count_returns(slot);
  }
}

void MultiAgentCollector::count_returns(Index slot) {
  for (std::size_t group = 0; group < returns_.size(); ++group) {
    if (const std::optional<double> mean =
            mean_return(envs_, slot, settings_.groups[group].members, sides_, Side::kOwn))
      returns_[group] = {returns_[group].sum + *mean, returns_[group].count + 1};
  }
}

void MultiAgentCollector::take_returns(std::span<InfoTotal> totals) {
  for (std::size_t group = 0; group < returns_.size(); ++group) {
    const InfoTotal own = std::exchange(returns_[group], {});
    totals[group] = {totals[group].sum + own.sum, totals[group].count + own.count};
  }
}

}  // namespace lockstep
