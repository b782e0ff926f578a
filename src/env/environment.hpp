#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "core/random.hpp"
#include "core/spaces.hpp"
#include "core/thread_pool.hpp"
#include "env/device_environment.hpp"
#include "env/episode_codec.hpp"
#include "kernels/ending.hpp"
#include "memory/memory_layout.hpp"

namespace lockstep {

// Gymnasium's names for the observation entries of a goal environment. A goal in several parts has an entry for each,
// named like achieved_goal.place.
inline constexpr std::string_view kAchievedGoal = "achieved_goal";
inline constexpr std::string_view kDesiredGoal = "desired_goal";

// What an agent is to do at a slot's next step.
enum class AgentStatus : std::uint8_t { kActing, kWaiting, kAbsent };

// What a batch of slots and its actors exchange. Per-player arrays have `players` rows for each slot.
struct StepBuffers {
  std::span<float> actions;                 // per player; within their bounds
  std::span<float> greedy_actions;          // per player; what each would have done, had it not explored
  std::span<std::byte> observations;        // a record per player; after an ending, the next episode's first
  std::span<std::byte> final_observations;  // a record per player, masks too; written where an episode ended
  std::span<float> rewards;                 // per agent
  std::span<std::uint8_t> terminated;       // per slot
  std::span<std::uint8_t> truncated;        // per slot
  // These two are per slot, are read only where an episode ended, and stay 0 for an environment that never writes them.
  std::span<std::uint8_t> game_goes_on;  // only a life was lost: learning sees an ending, and the score runs on
  std::span<std::uint8_t> succeeded;
  // These two are per agent, are empty unless the spaces are multi-agent, and stay 0 until they are written.
  std::span<AgentStatus> agent_statuses;  // after an ending, those of the next episode
  // Of the last step, unless it shares_rewards(). One who leaves while the episode goes on has its last observation
  // among the `observations`.
  std::span<Ending> agent_endings;

  static StepBuffers declare(const MemoryScope& memory, const Spaces& spaces, Index slots);
};

// What a rank provides to environments that run in processes of their own.
struct EnvResources {
  Index rank = 0;
  Index threads = 1;
  std::string gpu = {};  // the UUID of the rank's, if it has one
  Index groups = 1;      // of slots that take turns to step: share_of(slots, group, groups)
};

// What is known of an observation entry that lets a replay keep it in less memory.
enum class Packing {
  kPlain,
  kBinary,      // every element is 0 or 1
  kFrameStack,  // its first dimension holds the last few frames, oldest first
};

// The least low and the greatest high over an entry's elements. Either may be infinite.
struct ValueRange {
  double low = 0;
  double high = 0;
};

// A batch of slots, each one instance of an environment that restarts by itself when an episode ends.
class Environment {
 public:
  virtual ~Environment() = default;

  // Acquires what a constructor must not, such as processes. `threads` outlives the environment.
  virtual void open(ThreadPool& threads) = 0;
  // Starts every slot's first episode and writes its observation.
  virtual void reset(const EpisodeKeys& keys) = 0;
  // Takes the place of reset() once the state that the environment declared has been restored.
  virtual void resume(const EpisodeKeys& keys) = 0;
  // Why resume() began a new episode in this slot although its kind resumes_episodes(); empty if it did not.
  virtual std::string_view restart_cause(Index /*slot*/) const { return {}; }
  // Before the first reset and each rollout. No step is under way.
  virtual void set_progress(const TrainingProgress& /*progress*/) {}

  // Brings the state that the environment declared up to date, before it is saved.
  virtual void prepare_to_save() {}

  // Starts a step of these slots from their rows of `actions`. Other slots may be sent before they are received.
  virtual void send(Range slots) = 0;
  // Returns when the results of these slots are in the buffers.
  virtual void receive(Range slots) = 0;

  // Both, and then `after` on parts that make up the slots. One that steps in threads calls it in the thread that
  // stepped each part.
  virtual void step(Range slots, const std::function<void(Range)>& after) {
    send(slots);
    receive(slots);
    after(slots);
  }
  // Throws if one of its processes has died. A batch that seldom steps would otherwise find out late.
  virtual void check_processes() {}
  // Only for environments that have a frame_shape().
  virtual void render(Index /*slot*/, std::span<std::uint8_t> /*frame*/) {}

  // Only for environments that have goals: the reward of a step that ended at each row of `achieved`, had the goal been
  // that row of `desired`. It takes any number of rows, and is not called between a send() and its receive().
  virtual void reward_goals(std::span<const float> /*achieved*/, std::span<const float> /*desired*/,
                            std::span<float> /*rewards*/) {}
  // Likewise for environments that have goal endings: 1 where that step would have terminated its episode, and
  // otherwise 0.
  virtual void terminate_goals(std::span<const float> /*achieved*/, std::span<const float> /*desired*/,
                               std::span<std::uint8_t> /*terminated*/) {}

  // Only for environments that have episode_codec(): that of the episode that the slot's last step ended.
  virtual void encode_episode(Index /*slot*/, std::span<std::byte> /*encoded*/) const {}
  // Adds those of its info_keys() since the last call. No step is under way.
  virtual void take_info_totals(std::span<InfoTotal> /*totals*/) {}
  // The resident memory of the processes that it has started. Does not allocate.
  virtual Bytes process_bytes() const { return 0; }
};

// A kind of environment with its options: enough to plan a run, and to make batches of it.
class EnvSpec {
 public:
  virtual ~EnvSpec() = default;

  virtual const Spaces& spaces() const = 0;
  // How many threads a batch of this size can keep busy.
  virtual Index useful_threads(Index slots) const = 0;
  // Whether other processes step its slots, so that send() returns at once.
  virtual bool has_workers() const { return false; }
  // Whether those can step either half of these slots without the other, even if the batch has one group.
  virtual bool can_step_half(Index /*slots*/, Index /*threads*/) const { return false; }
  // Whether half of these slots take about half as long to step, and long enough to hide a round trip to a GPU.
  virtual bool gains_from_halves(Index slots, Index /*threads*/) const { return useful_threads(slots) >= 2; }
  // Whether resume() goes on with the episodes that were under way. If not, it starts new ones.
  virtual bool resumes_episodes() const { return true; }
  // Whether it says of each episode if it succeeded.
  virtual bool reports_success() const { return false; }
  // Whether all agents stay to the end and get the same rewards.
  virtual bool shares_rewards() const { return spaces().agents.empty(); }
  // Those of env.metrics.
  virtual std::vector<std::string> info_keys() const { return {}; }
  // Whether it observes a kAchievedGoal and a kDesiredGoal of one size, and its environments can reward_goals().
  virtual bool has_goals() const { return false; }
  // Whether its reward is 0 where the two goals are equal and otherwise -1, which a device can work out by itself.
  virtual bool has_exact_goals() const { return false; }
  // Whether a goal can end an episode, and its environments can terminate_goals().
  virtual bool has_goal_endings() const { return false; }
  // Why reward_goals() would not give the rewards that steps give; empty if no reason is known.
  virtual std::string goal_fault() const { return {}; }
  // Whether a normalising wrapper was taken out of the environment, so that the algorithm has to do its work.
  virtual bool needs_observation_normalizer() const { return false; }
  virtual bool needs_reward_normalizer() const { return false; }
  virtual Packing packing(Index /*entry*/) const { return Packing::kPlain; }
  // What the environment declares of an observation entry; empty if it does not. It is no part of spaces(), which must
  // stay the same for a run to resume.
  virtual std::optional<ValueRange> value_range(Index /*entry*/) const { return std::nullopt; }
  // Short lines for the user on what was inferred of the environment, such as where its mask comes from.
  virtual std::vector<std::string> notes() const;
  // Of the software that it runs on, by name, where that is not Lockstep's.
  virtual std::map<std::string, std::string> versions() const { return {}; }
  virtual const EpisodeCodec* episode_codec() const { return nullptr; }
  // [height, width, 3] of the RGB frames that it can draw; empty if it cannot.
  virtual Shape frame_shape() const { return {}; }
  // Memory that is needed once, however many batches there are.
  virtual void declare_common(const MemoryScope& /*memory*/) const {}
  virtual std::unique_ptr<Environment> make(const MemoryScope& memory, Range slots, const StepBuffers& buffers,
                                            const EnvResources& resources) const = 0;

  // Whether it can make_on_device(). Both kinds of batch save the same state, so a run can move between them.
  virtual bool can_step_on_device() const { return false; }
  // Why not, where there is more to say than that its kind never does.
  virtual std::string why_only_on_host() const { return {}; }
  // Whether it runs in a process of its own, and gives arrays that are on a GPU.
  virtual bool has_gpu_arrays() const { return false; }
  // No episode is truncated in fewer steps. It bounds the final observations that a rollout on the device must keep.
  virtual Index min_truncated_length() const { return 1; }
  virtual std::unique_ptr<DeviceEnvironment> make_on_device(const MemoryScope& /*memory*/, Index /*slots*/,
                                                            const DeviceStepBuffers& /*buffers*/,
                                                            const EnvResources& /*resources*/) const {
    return nullptr;
  }
};

}  // namespace lockstep
