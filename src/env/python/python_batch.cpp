#include "env/python/python_batch.hpp"

#include <algorithm>

#include "core/text.hpp"

namespace lockstep {
namespace {

constexpr Index kHeldBack = -1;

template <class T>
void copy_rows(std::span<T> source, Range rows, std::span<T> target, Index first_row, Index width = 1) {
  std::ranges::copy(source.subspan(rows.first * width, rows.count * width), target.begin() + first_row * width);
}

}  // namespace

PythonBatch::PythonBatch(const MemoryScope& memory, Range slots, const StepBuffers& buffers, EnvResources resources,
                         const PythonSettings& settings, const ProbeResult& probed)
    : settings_(settings),
      probed_(probed),
      slots_(slots),
      buffers_(buffers),
      resources_(std::move(resources)),
      workers_per_group_(std::min(probed.gpu_arrays ? 1 : resources_.threads,
                                  slots.count / (settings.vector ? resources_.groups : 1))),
      worker_count_(workers_per_group_ * (settings.vector ? resources_.groups : 1)),
      action_width_(probed.spaces.action_width()),
      record_bytes_(probed.spaces.record_bytes()),
      episodes_(memory.saved_host<Index>("episodes", StateScope::kSharded, {slots.count})),
      tickets_(memory.host<Index>("tickets", {slots.count})),
      records_(memory, slots.count, probed.resuming.record_shape(settings, action_width_), buffers.observations) {
  declare_workers(memory, settings, probed, worker_count_, slots.count);
  Bytes exchanges = 0;
  for (Index worker = 0; worker < worker_count_; ++worker) {
    exchanges += Exchange::bytes(probed.spaces, slots_of(worker), rewards_goals(worker), records_.shape());
  }
  memory.outside("shared with Python", exchanges);
}

PythonBatch::~PythonBatch() {
  // All at once, so that they close side by side.
  for (Worker& worker : workers_) worker.request_exit();
}

Range PythonBatch::run_of(Index worker, Index group) const {
  if (group >= resources_.groups || (settings_.vector && worker / workers_per_group_ != group)) return {};
  const Range whole = share_of(slots_.count, group, resources_.groups);
  // The second half's longer runs go to the workers that have shorter ones of the first.
  const Index shift = settings_.vector ? 0 : workers_per_group_ - whole.first % workers_per_group_;
  const Range share = share_of(whole.count, (worker + shift) % workers_per_group_, workers_per_group_);
  return {whole.first + share.first, share.count};
}

WorkerSlots PythonBatch::post_of(Index worker, Index first_slot) const {
  WorkerSlots slots{resources_.rank};
  for (Index group = 0, used = 0; group < resources_.groups; ++group) {
    if (const Range run = run_of(worker, group); run.count > 0)
      slots.runs.at(used++) = {first_slot + run.first, run.count};
  }
  return slots;
}

template <class Use>
void PythonBatch::for_parts(Range slots, Use use) {
  for (Index worker = 0; worker < worker_count_; ++worker) {
    for (Index group = 0, earlier = 0; group < resources_.groups; ++group) {
      const Range held = run_of(worker, group);
      const Index first = std::max(held.first, slots.first);
      const Index count = std::min(held.end(), slots.end()) - first;
      if (count > 0) use(Part{workers_[worker], {first, count}, {earlier + first - held.first, count}, held});
      earlier += held.count;
    }
  }
}

void PythonBatch::command(const Part& part, Command command) {
  std::ranges::fill(tickets_.subspan(part.slots.first, part.slots.count), part.worker.send(command, part.own));
}

// A native vector environment steps all its slots or none, so it waits for the last to be sent.
void PythonBatch::start_step(const Part& part) {
  if (!settings_.vector) {
    command(part, Command::kStep);
    return;
  }
  std::ranges::fill(tickets_.subspan(part.slots.first, part.slots.count), kHeldBack);
  if (std::ranges::max(tickets_.subspan(part.held.first, part.held.count)) != kHeldBack) return;
  command({part.worker, part.held, {0, part.held.count}, part.held}, Command::kStep);
}

// Listens to all workers, so that one's failure is not kept waiting by another's slow step.
void PythonBatch::await(const Part& part) {
  const auto [oldest, ticket] = std::ranges::minmax(tickets_.subspan(part.slots.first, part.slots.count));
  if (oldest == kHeldBack) fail("{} steps only when all of a worker's slots have been sent", printable(settings_.id));
  while (!part.worker.has_done(ticket)) {
    if (poll(sockets_.data(), sockets_.size(), Worker::kPollMilliseconds) < 0 && errno != EINTR) {
      fail("cannot wait for Python: {}", errno_text());
    }
    for (Index i = 0; i < worker_count_; ++i) {
      if (sockets_[i].revents != 0 || &workers_[i] == &part.worker) workers_[i].listen();
    }
  }
}

void PythonBatch::take_observations(const Part& part) const {
  const StepBuffers& shared = part.worker.exchange().buffers();
  copy_rows(shared.observations, part.own, buffers_.observations, part.slots.first, record_bytes_);
  copy_rows(shared.agent_statuses, part.own, buffers_.agent_statuses, part.slots.first,
            std::ssize(probed_.spaces.agents));
}

void PythonBatch::open(ThreadPool& /*threads*/) {
  for (Index worker = 0; worker < worker_count_; ++worker) {
    workers_.emplace_back(settings_, probed_.spaces, probed_.description, slots_of(worker), rewards_goals(worker),
                          post_of(worker, slots_.first), resources_.gpu, "null", records_.shape(), probed_.resuming);
    sockets_.push_back({workers_.back().socket(), POLLIN, 0});
  }
  for_parts({0, slots_.count}, [&](const Part& part) { command(part, Command::kMake); });
  for_parts({0, slots_.count}, [&](const Part& part) { await(part); });
}

template <class Before, class After>
void PythonBatch::for_each_slot(Command what, Before before, After after) {
  for (Index group = 0; group < resources_.groups; ++group) {
    const Range slots = share_of(slots_.count, group, resources_.groups);
    for (Index number = 0; number < divide_up(slots.count, workers_per_group_); ++number) {
      const auto of_each_worker = [&](auto use) {
        for_parts(slots, [&](const Part& part) {
          if (number < part.own.count)
            use(Part{part.worker, {part.slots.first + number, 1}, {part.own.first + number, 1}, part.held});
        });
      };
      of_each_worker([&](const Part& one) {
        before(one);
        command(one, what);
      });
      of_each_worker([&](const Part& one) {
        await(one);
        after(one);
      });
    }
  }
}

void PythonBatch::reset(const EpisodeKeys& keys) {
  std::ranges::fill(episodes_, 0);
  start_episodes(keys, Command::kReset);
}

void PythonBatch::resume(const EpisodeKeys& keys) {
  if (!records_.is_kept()) {
    start_episodes(keys, Command::kReset);
    return;
  }
  const auto give_record = [&](const Part& one) {
    const Exchange& exchange = one.worker.exchange();
    std::ranges::copy(records_.record(one.slots.first), exchange.episode_record().begin());
    copy_rows(buffers_.observations, one.slots, exchange.buffers().observations, one.own.first, record_bytes_);
  };
  for_each_slot(Command::kLoad, give_record, [](const Part&) {});
  start_episodes(keys, Command::kResume);
}

// As is Gymnasium's custom, only this episode is given a seed, and later ones follow from the environment's generator.
// On resuming, only the slots that cannot go on use theirs.
void PythonBatch::start_episodes(const EpisodeKeys& keys, Command what) {
  for (Index worker = 0; worker < worker_count_; ++worker) {
    WorkerSlots slots = post_of(worker, keys.first_slot);
    slots.evaluates = keys.purpose == Purpose::kEvaluationEpisodes;
    workers_[worker].move_to(slots);
  }
  for_parts({0, slots_.count}, [&](const Part& part) {
    for (Index i = 0; i < part.own.count; ++i) {
      const Index slot = part.slots.first + i;
      part.worker.exchange().seeds()[part.own.first + i] = episode_seed(keys, slot, episodes_[slot]);
    }
    command(part, what);
  });
  for_parts({0, slots_.count}, [&](const Part& part) {
    await(part);
    const Exchange& exchange = part.worker.exchange();
    take_observations(part);
    for (Index i = 0; i < part.own.count; ++i) {
      const Index slot = part.slots.first + i;
      if (what == Command::kResume) records_.set_outcome(slot, exchange.outcomes()[part.own.first + i]);
      if (what == Command::kResume && restart_cause(slot).empty()) continue;
      ++episodes_[slot];
      records_.start_episode(slot);
    }
  });
}

void PythonBatch::set_progress(const TrainingProgress& progress) {
  for (const Worker& worker : workers_) worker.exchange().progress() = progress;
}

void PythonBatch::prepare_to_save() {
  if (!records_.is_kept()) return;
  for_each_slot(
      Command::kSave, [](const Part&) {},
      [&](const Part& one) { records_.take_state(one.slots.first, one.worker.exchange().episode_record()); });
}

void PythonBatch::send(Range slots) {
  for_parts(slots, [&](const Part& part) {
    copy_rows(buffers_.actions, part.slots, part.worker.exchange().buffers().actions, part.own.first, action_width_);
    start_step(part);
  });
  records_.add_actions(slots, buffers_.actions);
}

void PythonBatch::receive(Range slots) {
  for_parts(slots, [&](const Part& part) {
    await(part);
    const StepBuffers& shared = part.worker.exchange().buffers();
    take_observations(part);
    copy_rows(shared.rewards, part.own, buffers_.rewards, part.slots.first, probed_.spaces.agent_count());
    copy_rows(shared.agent_endings, part.own, buffers_.agent_endings, part.slots.first,
              std::ssize(probed_.spaces.agents));
    copy_rows(shared.terminated, part.own, buffers_.terminated, part.slots.first);
    copy_rows(shared.truncated, part.own, buffers_.truncated, part.slots.first);
    for (Index i = 0; i < part.own.count; ++i) {
      const Index slot = part.slots.first + i;
      if (buffers_.terminated[slot] == 0 && buffers_.truncated[slot] == 0) continue;
      ++episodes_[slot];
      buffers_.game_goes_on[slot] = shared.game_goes_on[part.own.first + i];
      if (buffers_.game_goes_on[slot] == 0) records_.start_episode(slot);
      buffers_.succeeded[slot] = shared.succeeded[part.own.first + i];
      copy_rows(shared.final_observations, {part.own.first + i, 1}, buffers_.final_observations, slot, record_bytes_);
    }
  });
}

template <class T>
void PythonBatch::ask_about_goals(Command question, std::span<const float> achieved, std::span<const float> desired,
                                  std::span<T> answers) {
  Worker& worker = workers_.front();
  const GoalBuffers& shared = worker.exchange().goals();
  const Index max_rows = std::ssize(shared.rewards);
  if (max_rows == 0) fail("{} has no goals to reward", printable(settings_.id));
  const Index width = std::ssize(shared.achieved) / max_rows;
  for (Index first = 0; first < std::ssize(answers); first += max_rows) {
    const Index count = std::min(std::ssize(answers) - first, max_rows);
    std::ranges::copy(achieved.subspan(first * width, count * width), shared.achieved.begin());
    std::ranges::copy(desired.subspan(first * width, count * width), shared.desired.begin());
    worker.send(question, {0, count});
    worker.wait_until_idle();
    std::ranges::transform(shared.rewards.first(count), answers.begin() + first,
                           [](float answer) { return static_cast<T>(answer); });
  }
}

void PythonBatch::reward_goals(std::span<const float> achieved, std::span<const float> desired,
                               std::span<float> rewards) {
  ask_about_goals(Command::kRewardGoals, achieved, desired, rewards);
}

void PythonBatch::terminate_goals(std::span<const float> achieved, std::span<const float> desired,
                                  std::span<std::uint8_t> terminated) {
  ask_about_goals(Command::kTerminateGoals, achieved, desired, terminated);
}

// Frames are few, and their size is not known when the exchange is laid out, so they come as notes.
void PythonBatch::render(Index slot, std::span<std::uint8_t> frame) {
  for_parts({slot, 1}, [&](const Part& part) {
    part.worker.send(Command::kRender, part.own);
    part.worker.wait_until_idle();
    const std::string pixels = part.worker.take_notes();
    if (pixels.size() != frame.size()) fail("{} changed the size of its frames", printable(settings_.id));
    std::ranges::copy(pixels, frame.begin());
  });
}

void PythonBatch::check_processes() {
  for (Worker& worker : workers_) worker.listen();
}

void PythonBatch::take_info_totals(std::span<InfoTotal> totals) {
  for (const Worker& worker : workers_) worker.exchange().take_info_totals(totals);
}

// Without their libraries, which every worker of the node shares.
Bytes PythonBatch::process_bytes() const {
  Bytes bytes = 0;
  for (const Worker& worker : workers_) bytes += worker.memory().own;
  return bytes;
}

}  // namespace lockstep
