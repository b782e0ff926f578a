#include "env/python/exchange.hpp"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <nlohmann/json.hpp>

#include "core/error.hpp"
#include "core/units.hpp"
#include "env/goal_layout.hpp"
#include "memory/host_pages.hpp"

namespace lockstep {
namespace {

// Enough for a call into Python to cost little beside its work.
constexpr Index kGoalFloats = 32768;

// Ranges of bytes, in the order of the members.
struct Regions {
  Regions(const Spaces& spaces, Index slots, bool with_goals, const RecordShape& record)
      : goal_width(with_goals ? GoalLayout(spaces).width() : 0),
        goal_rows(with_goals ? std::max<Index>(kGoalFloats / (2 * goal_width + 1), 1) : 0),
        current_slot(next(sizeof(Index))),
        outcome_types(next(Exchange::kOutcomeTypes * sizeof(std::int32_t))),
        info_totals(next(kMaxInfoKeys * sizeof(InfoTotal))),
        seeds(next(slots * Bytes{sizeof(std::uint32_t)})),
        actions(next(element_count({slots, spaces.action_width(), sizeof(float)}))),
        observations(next(element_count({slots, spaces.record_bytes()}))),
        final_observations(next(observations.count)),
        rewards(next(slots * Bytes{sizeof(float)})),
        terminated(next(slots)),
        truncated(next(slots)),
        game_goes_on(next(slots)),
        succeeded(next(slots)),
        achieved_goals(next(goal_rows * goal_width * Bytes{sizeof(float)})),
        desired_goals(next(achieved_goals.count)),
        goal_rewards(next(goal_rows * Bytes{sizeof(float)})),
        progress(next(sizeof(TrainingProgress))),
        episode_record(next(record.bytes())),
        outcomes(next(slots)),
        agent_rewards(next(slots * std::ssize(spaces.agents) * Bytes{sizeof(float)})),
        agent_statuses(next(slots * std::ssize(spaces.agents))),
        agent_endings(next(agent_statuses.count)) {}

  Range next(Bytes bytes) {
    constexpr Bytes kCacheLine = 64;
    return {std::exchange(total, round_up(total + bytes, kCacheLine)), bytes};
  }

  Bytes total = 0;
  Index goal_width, goal_rows;
  Range current_slot, outcome_types, info_totals, seeds, actions, observations, final_observations, rewards, terminated,
      truncated;
  Range game_goes_on, succeeded, achieved_goals, desired_goals, goal_rewards, progress, episode_record, outcomes;
  Range agent_rewards, agent_statuses, agent_endings;
};

std::string describe(const Regions& regions, const Spaces& spaces, Index slots, const RecordShape& record) {
  std::vector<Bytes> entries(spaces.observations.size());
  for (Index entry = 0; entry < std::ssize(entries); ++entry) entries[entry] = spaces.entry_offset(entry);
  return nlohmann::json{{"slots", slots},
                        {"current_slot", regions.current_slot.first},
                        {"outcome_types", regions.outcome_types.first},
                        {"info_totals", regions.info_totals.first},
                        {"seeds", regions.seeds.first},
                        {"actions", regions.actions.first},
                        {"observations", regions.observations.first},
                        {"final_observations", regions.final_observations.first},
                        {"rewards", regions.rewards.first},
                        {"terminated", regions.terminated.first},
                        {"truncated", regions.truncated.first},
                        {"game_goes_on", regions.game_goes_on.first},
                        {"succeeded", regions.succeeded.first},
                        {"achieved_goals", regions.achieved_goals.first},
                        {"desired_goals", regions.desired_goals.first},
                        {"goal_rewards", regions.goal_rewards.first},
                        {"progress", regions.progress.first},
                        {"episode_record", regions.episode_record.first},
                        {"outcomes", regions.outcomes.first},
                        {"agents", spaces.agents.size()},
                        {"agent_rewards", regions.agent_rewards.first},
                        {"agent_statuses", regions.agent_statuses.first},
                        {"agent_endings", regions.agent_endings.first},
                        {"state_bytes", record.state_bytes},
                        {"recorded_steps", record.max_steps},
                        {"goal_width", regions.goal_width},
                        {"goal_rows", regions.goal_rows},
                        {"action_width", spaces.action_width()},
                        {"record_bytes", spaces.record_bytes()},
                        {"entry_offsets", entries},
                        {"mask_offset", spaces.mask_offset(0)}}
      .dump();
}

template <class T>
std::span<T> view(std::span<std::byte> mapping, Range region) {
  return {reinterpret_cast<T*>(mapping.data() + region.first), region.count / sizeof(T)};
}

}  // namespace

Bytes Exchange::bytes(const Spaces& spaces, Index slots, bool with_goals, const RecordShape& record) {
  return round_up(Regions(spaces, slots, with_goals, record).total, page_bytes());
}

Exchange::Exchange(const Spaces& spaces, Index slots, bool with_goals, const RecordShape& record)
    : file_(memory_file()) {
  const Regions regions(spaces, slots, with_goals, record);
  layout_ = describe(regions, spaces, slots, record);
  if (ftruncate(file_.number(), regions.total) != 0) fail("cannot size a Python worker's memory: {}", errno_text());
  void* address = mmap(nullptr, regions.total, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_POPULATE, file_.number(), 0);
  if (address == MAP_FAILED) {  // NOLINT(performance-no-int-to-ptr)
    does_not_fit("the kernel refused {} of shared memory ({})", format_bytes(regions.total), errno_text());
  }
  mapping_ = {static_cast<std::byte*>(address), static_cast<std::size_t>(regions.total)};
  current_slot_ = view<Index>(mapping_, regions.current_slot);
  current_slot_.front() = -1;
  outcome_types_ = view<std::int32_t>(mapping_, regions.outcome_types);
  info_totals_ = view<InfoTotal>(mapping_, regions.info_totals);
  seeds_ = view<std::uint32_t>(mapping_, regions.seeds);
  progress_ = view<TrainingProgress>(mapping_, regions.progress);
  episode_record_ = view<std::byte>(mapping_, regions.episode_record);
  outcomes_ = view<EpisodeRecords::Outcome>(mapping_, regions.outcomes);
  buffers_ = {.actions = view<float>(mapping_, regions.actions),
              .observations = view<std::byte>(mapping_, regions.observations),
              .final_observations = view<std::byte>(mapping_, regions.final_observations),
              .rewards = view<float>(mapping_, spaces.agents.empty() ? regions.rewards : regions.agent_rewards),
              .terminated = view<std::uint8_t>(mapping_, regions.terminated),
              .truncated = view<std::uint8_t>(mapping_, regions.truncated),
              .game_goes_on = view<std::uint8_t>(mapping_, regions.game_goes_on),
              .succeeded = view<std::uint8_t>(mapping_, regions.succeeded),
              .agent_statuses = view<AgentStatus>(mapping_, regions.agent_statuses),
              .agent_endings = view<Ending>(mapping_, regions.agent_endings)};
  goals_ = {.achieved = view<float>(mapping_, regions.achieved_goals),
            .desired = view<float>(mapping_, regions.desired_goals),
            .rewards = view<float>(mapping_, regions.goal_rewards)};
}

Exchange::~Exchange() { munmap(mapping_.data(), mapping_.size()); }

void Exchange::take_info_totals(std::span<InfoTotal> totals) const {
  for (std::size_t i = 0; i < totals.size(); ++i) {
    const InfoTotal own = std::exchange(info_totals_[i], {});
    totals[i] = {totals[i].sum + own.sum, totals[i].count + own.count};
  }
}

Index Exchange::current_slot() const { return std::atomic_ref(current_slot_.front()).load(std::memory_order_relaxed); }

}  // namespace lockstep
