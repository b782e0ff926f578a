#include "train/memory_watch.hpp"

#include <algorithm>
#include <ctime>

#include "core/units.hpp"

namespace lockstep {
namespace {

// Each rank grows about this much when it first saves, which the plan covers.
constexpr Bytes kOrdinaryGrowth = 8 * kMiB;

Bytes margin_below(Bytes limit) { return std::clamp(limit / 50, 8 * kMiB, kGiB); }

constexpr double kMeasuringShare = 0.002;  // of a rank's time

double seconds_of(clockid_t clock) {
  timespec now{};
  if (clock_gettime(clock, &now) != 0) fail("cannot read the clock: {}", errno_text());
  return static_cast<double>(now.tv_sec) + static_cast<double>(now.tv_nsec) * 1e-9;
}

}  // namespace

MemoryWatch::MemoryWatch(const Plan& plan, Index rank, Group node, std::function<Bytes()> process_bytes)
    : process_bytes_(std::move(process_bytes)),
      node_(std::move(node)),
      limit_(plan.nodes[plan.machine.placements[rank].node].limit),
      headroom_(limit_.bytes - margin_below(limit_.bytes) - plan.nodes[plan.machine.placements[rank].node].host_bytes),
      start_(measure()),
      resident_(start_) {}

void MemoryWatch::finish(Phase phase) {
  const Bytes before = std::exchange(resident_, measure());
  growth_.at(static_cast<std::size_t>(phase)) += resident_ - before;
}

bool MemoryWatch::node_is_near_limit() {
  growth_at_last_check_ = std::max<Bytes>(resident_ - start_ - kOrdinaryGrowth, 0);
  std::array sum = {static_cast<double>(growth_at_last_check_)};
  node_.all_reduce_sum(sum);
  const auto growth = static_cast<Bytes>(sum[0]);
  largest_jump_ = std::max(largest_jump_, growth - node_growth_);
  node_growth_ = growth;
  near_limit_ |= growth > 0 && growth + node_.size() * kOrdinaryGrowth + 2 * largest_jump_ > headroom_;
  return near_limit_;
}

bool MemoryWatch::rank_is_near_limit() {
  // This clock advances every few milliseconds, and is cheap enough to read at each step.
  const double now = seconds_of(CLOCK_MONOTONIC_COARSE);
  if (now < next_measurement_) return near_limit_;
  // In CPU time, or a rank that is preempted here would not look again for seconds.
  const double start = seconds_of(CLOCK_THREAD_CPUTIME_ID);
  const Bytes since_check = measure() - start_ - kOrdinaryGrowth - growth_at_last_check_;
  next_measurement_ = now + (seconds_of(CLOCK_THREAD_CPUTIME_ID) - start) / kMeasuringShare;
  near_limit_ |= since_check > 0 && node_growth_ + node_.size() * (since_check + kOrdinaryGrowth) > headroom_;
  return near_limit_;
}

std::string MemoryWatch::describe_growth(const Group& world, const std::string& environment) const {
  const std::array<std::string, 4> phases = {"stepping the environment " + environment, "learning",
                                             "evaluating in the environment " + environment, "saving checkpoints"};
  const auto growth = static_cast<double>(near_limit_ ? resident_ - start_ : 0);
  std::array maximum = {growth};
  world.all_reduce_max(maximum);
  const std::vector<std::string> texts =
      world.gather(growth < maximum[0]
                       ? ""
                       : fmt::format("rank {} on {} has grown by {} outside its plan, mostly while {}, and the node is "
                                     "nearing its limit of {} ({})",
                                     world.rank(), host_name(), format_bytes(resident_ - start_),
                                     phases.at(std::ranges::max_element(growth_) - growth_.begin()),
                                     format_bytes(limit_.bytes), limit_.source));
  return *std::ranges::find_if_not(texts, &std::string::empty);
}

}  // namespace lockstep
