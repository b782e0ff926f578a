#include "replay/sequence_batch.hpp"

#include <algorithm>

namespace lockstep {

SequenceBatch::SequenceBatch(const MemoryScope& memory, const EnvSpec& env_spec, const SequenceShape& shape,
                             Index max_draws, Index max_rows, Index state_width)
    : shape_(shape),
      longest_(shape.longest(env_spec)),
      max_turns_(max_rows / shape.team),
      record_bytes_(env_spec.spaces().record_bytes()),
      state_width_(state_width) {
  const Index rows = max_rows + max_draws * shape.burn_in * shape.team;
  sequences_ = memory.host<Sequence>("sequences", {max_draws});
  first_turns_ = memory.host<Index>("first_turns", {longest_});
  step_rows_ = memory.host<Index>("step_rows", {shape.burn_in + longest_});
  lengths_ = memory.host<std::int32_t>("lengths", {max_draws, shape.team});
  rewards_ = memory.host<float>("rewards", {rows});
  observations_ = {memory, "observations", {rows, record_bytes_}};
  actions_ = {memory, "actions", {rows}};
  turn_list_ = {memory, "turns", {max_turns_}};
  states_ = {memory, "states", {max_draws, shape.team, state_width}};
  first_states_ = {memory, "first_states", {max_draws, shape.team}};
}

void SequenceBatch::start(const SequenceReplay& replay, std::span<const ReplaySampler::Draw> draws) {
  drawn_ = std::ssize(draws);
  chunk_ = {};
  std::ranges::transform(draws, sequences_.begin(), [&](const ReplaySampler::Draw& draw) {
    return Sequence{draw, replay.info(draw.item)};
  });
  std::ranges::sort(sequences_.first(drawn_), {},
                    [](const Sequence& one) { return std::pair(-one.info.observations(), one.draw.item); });
}

// Takes as many of the next sequences as fit.
void SequenceBatch::lay_out() {
  chunk_ = {chunk_.end(), 0};
  time_steps_ = leads_ = 0;
  for (const Sequence& next : drawn().subspan(chunk_.first)) {
    if (time_steps_ + next.info.observations() > max_turns_) break;
    std::fill_n(&lengths_[chunk_.count * shape_.team], shape_.team, next.info.observations());
    for (Index member = 0; member < shape_.team; ++member) {
      first_states_.host[chunk_.count * shape_.team + member] = next.info.has_burn_in ? burn_in_rows() + member : -1;
    }
    time_steps_ += next.info.observations();
    leads_ += next.info.has_burn_in ? 1 : 0;
    ++chunk_.count;
  }
  for (Index step = 0, time_step = 0, running = chunk_.count; time_step < time_steps_; ++step, time_step += running) {
    while (chunk()[running - 1].info.observations() <= step) --running;
    first_turns_[step] = time_step;
  }
}

bool SequenceBatch::pack_next(const SequenceReplay& replay, double gamma, float reward_clip) {
  lay_out();
  for (Index number = 0, lead = 0; number < chunk_.count; ++number) {
    expand(replay, number, chunk()[number].info.has_burn_in ? lead++ : -1);
    list_turns(number, gamma, reward_clip);
  }
  return chunk_.count > 0;
}

void SequenceBatch::expand(const SequenceReplay& replay, Index number, Index lead) {
  const Sequence& own = chunk()[number];
  Index steps = 0;
  if (lead >= 0) {
    for (; steps < shape_.burn_in; ++steps) step_rows_[steps] = rows() + steps * burn_in_rows() + lead * shape_.team;
    const std::span<float> state = states_.host.subspan(lead * shape_.team * state_width_, shape_.team * state_width_);
    std::ranges::fill(state, 0);
    std::ranges::copy(own.info.state, state.begin());
  }
  for (Index step = 0; step < own.info.observations(); ++step)
    step_rows_[steps++] = time_step_of(number, step) * shape_.team;
  replay.expand(own.draw.item, {{}, step_rows_.first(steps), observations_.host, actions_.host, rewards_});
}

void SequenceBatch::list_turns(Index number, double gamma, float reward_clip) {
  const auto& [draw, info] = chunk()[number];
  // A team earns the mean of its players' rewards.
  const auto reward = [&](Index step) {
    double sum = 0;
    for (const float own : rewards_.subspan(time_step_of(number, step) * shape_.team, shape_.team))
      sum += clamped(own, -reward_clip, reward_clip);
    return sum / static_cast<double>(shape_.team);
  };
  for (Index step = 0; step < info.observations(); ++step) {
    TimeStep& time_step = turn_list_.host[time_step_of(number, step)] = {{0, 0, 0}};
    if (step >= info.learned) continue;
    const Index reach = std::min(shape_.n_step, info.steps - step);
    const bool ends = step + reach == info.observations();
    time_step.td_target =
        n_step_target(reach, ends, gamma, draw.importance, [&](Index later) { return reward(step + later); });
    if (!ends) time_step.next = static_cast<std::int32_t>(time_step_of(number, step + reach));
  }
}

void SequenceBatch::pack_blank() {
  drawn_ = std::ssize(sequences_);
  chunk_ = {};
  std::ranges::fill(sequences_, Sequence{{}, {longest_, 0, true, shape_.burn_in > 0}});
  lay_out();
  std::ranges::fill(turn_list_.host, TimeStep{{0, 0, 0}});
}

void SequenceBatch::upload(Device& device) const {
  observations_.upload(device, (rows() + shape_.burn_in * burn_in_rows()) * record_bytes_);
  actions_.upload(device, rows());
  turn_list_.upload(device, time_steps_);
  first_states_.upload(device, std::ssize(lengths()));
}

DeviceSpan<float> SequenceBatch::upload_states(Device& device) const {
  states_.upload(device, burn_in_rows() * state_width_);
  return states_.device;
}

}  // namespace lockstep
