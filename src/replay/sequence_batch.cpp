#include "replay/sequence_batch.hpp"

#include <algorithm>

namespace lockstep {

SequenceBatch::SequenceBatch(const Declarations& memory, const Task& task, const SequenceShape& shape, Index max_draws,
                             Index most_rows, Index state_width)
    : shape_(shape),
      longest_(shape.longest(task)),
      most_turns_(most_rows / shape.team),
      record_bytes_(task.spaces().record_bytes()),
      state_width_(state_width) {
  const Index rows = most_rows + max_draws * shape.burn_in * shape.team;
  sequences_ = memory.host<Sequence>("sequences", {max_draws});
  first_turns_ = memory.host<Index>("first_turns", {longest_});
  step_rows_ = memory.host<Index>("step_rows", {shape.burn_in + longest_});
  lengths_ = memory.host<std::int32_t>("lengths", {max_draws, shape.team});
  rewards_ = memory.host<float>("rewards", {rows});
  observations_ = {memory, "observations", {rows, record_bytes_}};
  actions_ = {memory, "actions", {rows}};
  turn_list_ = {memory, "turns", {most_turns_}};
  states_ = {memory, "states", {max_draws, shape.team, state_width}};
  first_states_ = {memory, "first_states", {max_draws, shape.team}};
}

void SequenceBatch::start(const SequenceReplay& replay, std::span<const ReplaySampler::Draw> draws) {
  drawn_ = std::ssize(draws);
  piece_ = {};
  std::ranges::transform(draws, sequences_.begin(), [&](const ReplaySampler::Draw& draw) {
    return Sequence{draw, replay.outline(draw.item)};
  });
  std::ranges::sort(sequences_.first(drawn_), {},
                    [](const Sequence& one) { return std::pair(-one.outline.observations(), one.draw.item); });
}

// Takes as many of the next sequences as fit.
void SequenceBatch::lay_out() {
  piece_ = {piece_.end(), 0};
  turns_ = leads_ = 0;
  for (const Sequence& next : drawn().subspan(piece_.first)) {
    if (turns_ + next.outline.observations() > most_turns_) break;
    std::fill_n(&lengths_[piece_.count * shape_.team], shape_.team, next.outline.observations());
    for (Index member = 0; member < shape_.team; ++member) {
      first_states_.host[piece_.count * shape_.team + member] = next.outline.has_lead ? lead_rows() + member : -1;
    }
    turns_ += next.outline.observations();
    leads_ += next.outline.has_lead ? 1 : 0;
    ++piece_.count;
  }
  for (Index step = 0, turn = 0, running = piece_.count; turn < turns_; ++step, turn += running) {
    while (piece()[running - 1].outline.observations() <= step) --running;
    first_turns_[step] = turn;
  }
}

bool SequenceBatch::pack_next(const SequenceReplay& replay, double gamma, float reward_clip) {
  lay_out();
  for (Index number = 0, lead = 0; number < piece_.count; ++number) {
    expand(replay, number, piece()[number].outline.has_lead ? lead++ : -1);
    list_turns(number, gamma, reward_clip);
  }
  return piece_.count > 0;
}

void SequenceBatch::expand(const SequenceReplay& replay, Index number, Index lead) {
  const Sequence& own = piece()[number];
  Index steps = 0;
  if (lead >= 0) {
    for (; steps < shape_.burn_in; ++steps) step_rows_[steps] = rows() + steps * lead_rows() + lead * shape_.team;
    const std::span<float> state = states_.host.subspan(lead * shape_.team * state_width_, shape_.team * state_width_);
    std::ranges::fill(state, 0);
    std::ranges::copy(own.outline.state, state.begin());
  }
  for (Index step = 0; step < own.outline.observations(); ++step)
    step_rows_[steps++] = turn_of(number, step) * shape_.team;
  replay.expand(own.draw.item, {{}, step_rows_.first(steps), observations_.host, actions_.host, rewards_});
}

void SequenceBatch::list_turns(Index number, double gamma, float reward_clip) {
  const auto& [draw, outline] = piece()[number];
  // A team earns the mean of its players' rewards.
  const auto reward = [&](Index step) {
    double sum = 0;
    for (const float own : rewards_.subspan(turn_of(number, step) * shape_.team, shape_.team))
      sum += clamped(own, -reward_clip, reward_clip);
    return sum / static_cast<double>(shape_.team);
  };
  for (Index step = 0; step < outline.observations(); ++step) {
    Turn& turn = turn_list_.host[turn_of(number, step)] = {{0, 0, 0}};
    if (step >= outline.learned) continue;
    const Index reach = std::min(shape_.n_step, outline.steps - step);
    const bool ends = step + reach == outline.observations();
    turn.backup = n_step_backup(reach, ends, gamma, draw.importance, [&](Index later) { return reward(step + later); });
    if (!ends) turn.next = static_cast<std::int32_t>(turn_of(number, step + reach));
  }
}

void SequenceBatch::pack_blank() {
  drawn_ = std::ssize(sequences_);
  piece_ = {};
  std::ranges::fill(sequences_, Sequence{{}, {longest_, 0, true, shape_.burn_in > 0}});
  lay_out();
  std::ranges::fill(turn_list_.host, Turn{{0, 0, 0}});
}

void SequenceBatch::upload(Device& device) const {
  observations_.upload(device, (rows() + shape_.burn_in * lead_rows()) * record_bytes_);
  actions_.upload(device, rows());
  turn_list_.upload(device, turns_);
  first_states_.upload(device, std::ssize(lengths()));
}

DeviceSpan<float> SequenceBatch::upload_states(Device& device) const {
  states_.upload(device, lead_rows() * state_width_);
  return states_.device;
}

}  // namespace lockstep
