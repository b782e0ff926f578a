#pragma once

#include <poll.h>

#include <deque>
#include <vector>

#include "env/environment.hpp"
#include "env/python/probe.hpp"
#include "env/python/worker.hpp"

namespace lockstep {

// Slots assigned in contiguous runs to Python workers, one for each of the rank's threads. Where the batch steps in
// halves each worker has a run of both, so that all are busy with either. A native vector environment steps all its
// slots or none, so there each half has workers of its own. A simulator with GPU arrays has one worker, since each
// would take a context.
class PythonBatch final : public Environment {
 public:
  // `settings` and `probed` outlive the batch.
  PythonBatch(const MemoryScope& memory, Range slots, const StepBuffers& buffers, EnvResources resources,
              const PythonSettings& settings, const ProbeResult& probed);
  ~PythonBatch() override;

  void open(ThreadPool& threads) override;
  void reset(const EpisodeKeys& keys) override;
  void resume(const EpisodeKeys& keys) override;
  std::string_view restart_cause(Index slot) const override { return records_.restart_cause(slot); }
  void set_progress(const TrainingProgress& progress) override;
  void prepare_to_save() override;
  void send(Range slots) override;
  void receive(Range slots) override;
  void reward_goals(std::span<const float> achieved, std::span<const float> desired, std::span<float> rewards) override;
  void terminate_goals(std::span<const float> achieved, std::span<const float> desired,
                       std::span<std::uint8_t> terminated) override;
  void render(Index slot, std::span<std::uint8_t> frame) override;
  void check_processes() override;
  void take_info_totals(std::span<InfoTotal> totals) override;
  Bytes process_bytes() const override;

 private:
  // The slots of a range that one worker holds.
  struct Part {
    Worker& worker;
    Range slots;  // numbered in the batch
    Range own;    // numbered in the worker
    Range held;   // the worker's whole run, numbered in the batch
  };

  Range run_of(Index worker, Index group) const;
  Index slots_of(Index worker) const { return run_of(worker, 0).count + run_of(worker, 1).count; }
  WorkerSlots post_of(Index worker, Index first_slot) const;
  bool rewards_goals(Index worker) const { return probed_.has_goals && worker == 0; }
  template <class Use>
  void for_parts(Range slots, Use use);
  void command(const Part& part, Command command);
  // Gives each slot's worker this command for it alone, with all workers at work side by side.
  template <class Before, class After>
  void for_each_slot(Command what, Before before, After after);
  void start_episodes(const EpisodeKeys& keys, Command what);
  void start_step(const Part& part);
  void await(const Part& part);
  void take_observations(const Part& part) const;
  template <class T>
  void ask_about_goals(Command question, std::span<const float> achieved, std::span<const float> desired,
                       std::span<T> answers);

  const PythonSettings& settings_;
  const ProbeResult& probed_;
  Range slots_;
  StepBuffers buffers_;
  EnvResources resources_;
  Index workers_per_group_;
  Index worker_count_;
  Index action_width_;
  Bytes record_bytes_;
  std::span<Index> episodes_;  // begun so far
  std::span<Index> tickets_;   // of each slot's last command, or kHeldBack
  EpisodeRecords records_;
  std::deque<Worker> workers_;
  std::vector<pollfd> sockets_;
};

}  // namespace lockstep
