#include "algorithms/off_policy/r2d2/ladder_actors.hpp"

#include <algorithm>
#include <cmath>

namespace lockstep {
namespace {

// The ladder of Horgan et al., 2018, whose lowest rungs do not explore at all.
float draw_epsilon(const R2d2Settings& settings, Random& random) {
  constexpr Index kRungs = 80;
  constexpr double kMin = 1e-6;
  const double height = static_cast<double>(random.below(kRungs)) / (kRungs - 1);
  const double epsilon = std::pow(settings.epsilon, 1 + settings.epsilon_exponent * height);
  return epsilon < kMin ? 0 : static_cast<float>(epsilon);
}

}  // namespace

LegalActions legal_actions(const Spaces& spaces, const Records& records) {
  return {records, spaces.actions.front().size, spaces.actions.front().masked ? spaces.mask_offset(0) : -1};
}

void write_action_values(Device& device, const Policy& policy, const Records& records, DeviceSpan<float> values) {
  const PolicyDescription& description = policy.description();
  device.launch(DuelingValues{legal_actions(description.spaces, records),
                              policy.network().output(description.action_layer, records.count),
                              policy.network().output(description.value_layer, records.count), values});
}

LadderActors::LadderActors(const ActingSide& side, const R2d2Settings& settings, std::uint64_t seed)
    : settings_(settings),
      policy_(side.policy),
      envs_(side.envs),
      seed_(seed),
      players_(envs_.spaces().players),
      agents_(settings.sequences.agents(envs_.env_spec())),
      options_(envs_.spaces().actions.front().size),
      record_bytes_(envs_.spaces().record_bytes()),
      states_(side.memory, policy_.description().graph, envs_),
      initial_priorities_(side.memory, settings, envs_.slots().count, agents_),
      records_(side.can_capture()) {
  const MemoryScope own = side.memory.within("actors");
  const Index slots = envs_.slots().count;
  observations_ = own.device<std::byte>("observations", {slots, players_, record_bytes_});
  values_ = {own, "values", {slots, players_, options_}};
  epsilons_ = own.saved_host<float>("epsilons", StateScope::kSharded, {slots, players_});
  weights_ = own.host<float>("weights", {agents_});
  host_states_ = own.pinned<float>("recurrent_state", {settings.sequences.length > 0 ? states_.rows().size() : 0});
}

void LadderActors::value_actions(Device& device, Range slots, bool advance) const {
  const Network& network = policy_.network();
  device.upload(envs_.of_slots(observations_, slots), envs_.of_slots(envs_.buffers().observations, slots));
  const Index end = slots.end() * players_;
  for (Index first = slots.first * players_; first < end; first += network.max_rows()) {
    const Records chunk{observations_.from(first * record_bytes_), record_bytes_,
                        std::min(end - first, network.max_rows())};
    const DeviceSpan<float> states = states_.rows().from(first * states_.width());
    policy_.loader().load(device, chunk, network);
    network.load_states(device, states, chunk.count);
    network.forward(device, {chunk.count});
    if (advance) network.store_states(device, states, chunk.count);
    write_action_values(device, policy_, chunk, values_.device.from(first * options_));
  }
  device.download(envs_.of_slots(values_.host, slots), envs_.of_slots(values_.device, slots));
}

void LadderActors::warm_up(Device& device, GraphCapturer& capturer) {
  const Network::FrozenWeights frozen(policy_.network(), device);
  for (Index group = 0; group < envs_.groups(); ++group) {
    const Range slots = envs_.group(group);
    const auto work = [&] { value_actions(device, slots, false); };
    records_
        ? capturer.warm_up(device, graphs_.at(group),
                           {"an acting step", work, {}, std::as_writable_bytes(envs_.of_slots(values_.host, slots))})
        : work();
  }
  device.synchronize();
}

std::span<const float> LadderActors::weights(Index slot, const ReplaySampler& sampler) {
  for (Index agent = 0; agent < agents_; ++agent)
    weights_[agent] = sampler.weight_of(initial_priorities_.priority(slot * agents_ + agent));
  return weights_;
}

void LadderActors::prepare(Device& device, SequenceReplay& replay, const ReplaySampler& sampler, Range slots,
                           Index step) {
  states_.forget_ended(device, slots);
  bool has_states = false;
  for (Index slot = slots.first; slot < slots.end(); ++slot) {
    const bool starting = envs_.is_starting(slot);
    const std::span<float> kept =
        replay.prepare(slot, starting, envs_.of_slot(envs_.buffers().observations, slot), weights(slot, sampler));
    if (!kept.empty()) {
      if (!std::exchange(has_states, true)) {
        device.download(envs_.of_slots(host_states_, slots), states_.rows(slots));
        device.synchronize();
      }
      std::ranges::copy(envs_.of_slot(host_states_, slot), kept.begin());
    }
    if (!starting) continue;
    Random random(seed_, Purpose::kExplorationRates, envs_.slots().first + slot, step);
    for (float& epsilon : envs_.of_slot(epsilons_, slot)) epsilon = draw_epsilon(settings_, random);
    for (Index agent = 0; agent < agents_; ++agent) initial_priorities_.start_episode(slot * agents_ + agent);
  }
}

void LadderActors::choose(Index row, Index step) {
  const StepBuffers& buffers = envs_.buffers();
  const Bytes offset = legal_actions(envs_.spaces(), {}).mask;
  std::span<const std::byte> mask;
  if (offset >= 0) mask = buffers.observations.subspan(row * record_bytes_ + offset, options_);
  // A mask that allows nothing allows everything.
  const bool restricts = std::ranges::any_of(mask, [](std::byte flag) { return flag != std::byte{0}; });
  const std::span<const float> values = values_.host.subspan(row * options_, options_);
  Random random(seed_, Purpose::kActions, envs_.slots().first * players_ + row, step);
  const bool explores = random.uniform() < epsilons_[row];
  Index best = 0;
  Index drawn = 0;
  for (Index option = 0, legal = 0; option < options_; ++option) {
    if (restricts && mask[option] == std::byte{0}) continue;
    if (++legal == 1 || values[option] > values[best]) best = option;
    if (explores && random.below(legal) == 0) drawn = option;
  }
  buffers.greedy_actions[row] = static_cast<float>(best);
  buffers.actions[row] = static_cast<float>(explores ? drawn : best);
}

void LadderActors::store(Index slot, SequenceReplay& replay, const ReplaySampler& sampler) {
  const StepBuffers& buffers = envs_.buffers();
  const Index team = settings_.sequences.team;
  for (Index agent = slot * agents_; agent < (slot + 1) * agents_; ++agent) {
    double best = 0;
    double taken = 0;
    double reward = 0;
    for (Index row = agent * team; row < (agent + 1) * team; ++row) {
      best += values_.host[row * options_ + static_cast<Index>(buffers.greedy_actions[row])];
      taken += values_.host[row * options_ + static_cast<Index>(buffers.actions[row])];
      reward += clamped(buffers.rewards[row], -settings_.reward_clip, settings_.reward_clip);
    }
    initial_priorities_.add_step(agent, best, taken, reward / static_cast<double>(team),
                                 envs_.ending(slot) == Ending::kTerminated);
  }
  const SlotStep step{envs_.of_slot(buffers.actions, slot), envs_.of_slot(buffers.rewards, slot), envs_.outcome(slot),
                      envs_.ending(slot)};
  if (!replay.add(slot, step, envs_.environment(), weights(slot, sampler))) return;
  for (Index agent = 0; agent < agents_; ++agent) initial_priorities_.forget(slot * agents_ + agent);
}

void LadderActors::collect(Device& device, SequenceReplay& replay, const ReplaySampler& sampler, Index first_step) {
  const Network::FrozenWeights frozen(policy_.network(), device);
  const auto queue = [&](Index group, Index step) {
    const Range slots = envs_.group(group);
    prepare(device, replay, sampler, slots, first_step + step);
    graphs_.at(group).run(device, [&] { value_actions(device, slots, true); });
    policy_.loader().observe(envs_.of_slots(envs_.buffers().observations, slots));
  };
  envs_.play(device, settings_.rollout_steps, queue, [&](Index group, Index step) {
    const Range slots = envs_.group(group);
    for (Index row = slots.first * players_; row < slots.end() * players_; ++row) choose(row, first_step + step);
    envs_.step(slots);
    for (Index slot = slots.first; slot < slots.end(); ++slot) store(slot, replay, sampler);
  });
}

}  // namespace lockstep
