#include "distributed/watchdog.hpp"

#include <pthread.h>

#include <algorithm>
#include <array>
#include <cstdlib>

#include "distributed/job.hpp"

namespace lockstep {

// Who on a node reports why the job ends.
enum class ReportOwner { kNobody, kFailingRank, kWatchdog };

namespace {

constexpr double kPollSeconds = 0.05;

// Not at once, for a launcher may kill the rank that is reporting the cause as soon as another exits.
[[noreturn]] void leave_after(ReportOwner owner) {
  const double seconds = owner == ReportOwner::kWatchdog ? 2 * NodeWatch::kFileSeconds : 15;
  std::this_thread::sleep_for(std::chrono::duration<double>(seconds));
  std::_Exit(static_cast<int>(ExitCode::kFailed));
}

void check_thread_call(int status, const char* call) {
  if (status != 0) fail("cannot start the watchdog: {}: {}", call, errno_text(status));
}

}  // namespace

struct Watchdog::Heartbeat {
  pthread_mutex_t life;  // held by the thread; the kernel marks it when its holder dies
  std::atomic<Index> polls;
  std::atomic<Phase> phase;
  std::atomic<bool> watched;
  std::atomic<ReportOwner> owner;  // that of the node's first rank counts
  int rank;
};

Watchdog::Watchdog(const Group& world, double timeout_seconds)
    : node_(world.split_by_node()),
      rank_(world.rank()),
      timeout_seconds_(timeout_seconds),
      // Ahead of the deadlines of those who wait for the lost rank, and cannot name it.
      stall_seconds_(std::clamp(0.9 * timeout_seconds, 10 * kPollSeconds, 1e9)),
      pages_(world, node_, node_.size() > 1 ? node_.size() * Bytes{sizeof(Heartbeat)} : 0) {
  if (!heartbeats().empty()) {
    Heartbeat& own = heartbeats()[node_.rank()];
    own.rank = rank_;
    pthread_mutexattr_t kind;
    check_thread_call(pthread_mutexattr_init(&kind), "pthread_mutexattr_init");
    const std::unique_ptr<pthread_mutexattr_t, int (*)(pthread_mutexattr_t*)> owner(&kind, pthread_mutexattr_destroy);
    check_thread_call(pthread_mutexattr_setpshared(&kind, PTHREAD_PROCESS_SHARED), "pthread_mutexattr_setpshared");
    check_thread_call(pthread_mutexattr_setrobust(&kind, PTHREAD_MUTEX_ROBUST), "pthread_mutexattr_setrobust");
    check_thread_call(pthread_mutex_init(&own.life, &kind), "pthread_mutex_init");
  }
  thread_ = std::thread([this] { watch(); });
}

Watchdog::~Watchdog() {
  if (std::uncaught_exceptions() > 0) wait_for_other_report();
  {
    const std::scoped_lock lock(mutex_);
    stopping_ = true;
  }
  stop_signal_.notify_one();
  thread_.join();
}

std::span<Watchdog::Heartbeat> Watchdog::heartbeats() const {
  return {reinterpret_cast<Heartbeat*>(pages_.bytes().data()), pages_.bytes().size() / sizeof(Heartbeat)};
}

void Watchdog::watch_nodes(const Group& world, const Path& run) {
  trains_with_others_ = world.size() > 1;
  if (node_.size() == world.size()) return;
  auto nodes = std::make_unique<NodeWatch>(world, node_, run / ".nodes", stall_seconds_);
  const std::scoped_lock lock(mutex_);
  nodes_ = std::move(nodes);
}

void Watchdog::watch() {
  Heartbeat* own = heartbeats().empty() ? nullptr : &heartbeats()[node_.rank()];
  const bool has_neighbours = own != nullptr && pthread_mutex_lock(&own->life) == 0;
  if (has_neighbours) own->watched = true;
  std::unique_lock lock(mutex_);
  while (!stopping_) {
    const double held_up = own_.seconds_at(progress_.steps);
    if (held_up >= stall_seconds_ && !progress_.waiting) {
      end_job({rank_, host_name(), progress_.phase}, "has made no progress");
    }
    if (has_neighbours) {
      own->phase = progress_.phase.load();
      ++own->polls;
      poll_next_rank();
    }
    if (nodes_) nodes_->set_phase(progress_.phase);
    // A file system may fail while the job goes on, so this rank must be held up as well.
    if (nodes_ && held_up >= stall_seconds_ / 2) {
      if (const auto neighbour = nodes_->silent_neighbour()) end_job(*neighbour, "has not been heard from");
    }
    stop_signal_.wait_for(lock, std::chrono::duration<double>(kPollSeconds), [&] { return stopping_; });
  }
  if (!has_neighbours) return;
  own->watched = false;
  static_cast<void>(pthread_mutex_unlock(&own->life));  // it is held, so this cannot fail
}

void Watchdog::poll_next_rank() {
  Heartbeat& next = heartbeats()[(node_.rank() + 1) % node_.size()];
  if (!next.watched) return;
  // A launcher that kills every rank has done so by the next poll.
  if (polls_since_death_ > 0 && ++polls_since_death_ > 2) end_job({next.rank, host_name(), next.phase}, nullptr);
  if (const int status = pthread_mutex_trylock(&next.life); status == 0 || status == EOWNERDEAD) {
    static_cast<void>(pthread_mutex_unlock(&next.life));
    if (status == EOWNERDEAD) polls_since_death_ = 1;
  }
  if (next_rank_.seconds_at(next.polls) >= stall_seconds_) end_job({next.rank, host_name(), next.phase}, "has not run");
}

void Watchdog::wait_for_other_report() const {
  const Waiting waiting;
  // NCCL or MPI may complain of a dead rank before its neighbour has named it.
  if (trains_with_others_) std::this_thread::sleep_for(std::chrono::duration<double>(10 * kPollSeconds));
  ReportOwner owner = ReportOwner::kNobody;
  if (!heartbeats().empty()) heartbeats().front().owner.compare_exchange_strong(owner, ReportOwner::kFailingRank);
  if (owner == ReportOwner::kWatchdog || (nodes_ && nodes_->is_reported())) leave_after(ReportOwner::kWatchdog);
}

// `what` is null for a rank that has died.
void Watchdog::end_job(const LostRank& lost, const char* what) const {
  ReportOwner owner = ReportOwner::kNobody;
  if (!heartbeats().empty() && !heartbeats().front().owner.compare_exchange_strong(owner, ReportOwner::kWatchdog))
    leave_after(owner);
  if (nodes_ && !nodes_->claim_report()) leave_after(ReportOwner::kWatchdog);

  constexpr std::array kPhaseNames = {"collecting", "learning", "evaluating", "saving a checkpoint", "starting"};
  const std::string event =
      what == nullptr ? "died" : fmt::format("{} within {:g} s (stop.stall_timeout)", what, timeout_seconds_);
  print_error(fmt::format("rank {} on {} {}, while {}. Continue from the last checkpoint with --resume", lost.rank,
                          lost.host, event, kPhaseNames.at(static_cast<std::size_t>(lost.phase))));
  std::_Exit(static_cast<int>(ExitCode::kFailed));
}

}  // namespace lockstep
