#include "train/loop.hpp"

#include "checkpoint/checkpoint_folder.hpp"
#include "checkpoint/run_folder.hpp"
#include "core/text.hpp"
#include "core/units.hpp"
#include "distributed/signals.hpp"
#include "train/memory_watch.hpp"
#include "train/replica_check.hpp"
#include "train/reporter.hpp"

namespace lockstep {
namespace {

enum class Stop { kNone, kSteps, kTime, kSignal, kMemory, kMetrics };

constexpr Index kIterationsPerCheck = 200;  // of the replicated state, which is also checked before each save

struct NearMemoryLimit : std::exception {};

class Loop : ReadyRank {
 public:
  explicit Loop(const ReadyRank& rank)
      : ReadyRank(rank),
        runtime_(hardware.runtime()),
        counters_(parts.counters),
        checkpoints_(run),
        first_step_(counters_.step),
        saved_step_(counters_.step),
        reporter_(world, settings, plan, counters_, metrics, console),
        watch_(plan, world.rank(), hardware.node(), [this] { return parts.process_bytes(); }),
        replicas_(state, parts.files.staging()) {
    parts.envs.call_before_steps([this] {
      if (watch_.rank_is_near_limit()) throw NearMemoryLimit();
    });
  }
  ~Loop() { parts.envs.call_before_steps({}); }
  Loop(const Loop&) = delete;
  Loop& operator=(const Loop&) = delete;

  TrainResult train() {
    if (evaluation_is_due && parts.evaluator) {
      if (const std::optional<Evaluation> evaluation = evaluate()) reporter_.show(evaluation);
    }
    while (!finished() && stop_ == Stop::kNone) {
      const Position position{counters_.iteration,
                              1 - static_cast<double>(counters_.step) / static_cast<double>(settings.total_steps)};
      if (!collect(position)) return stop_within_rollout();
      evaluation_is_due = false;
      progress().phase = Phase::kLearning;
      const UpdateStats stats = parts.learner->learn(runtime_, position);
      finish(Phase::kLearning);
      advance(stats);
      agree();

      const auto evaluation = parts.evaluator && is_due(settings.eval.every_steps) ? evaluate() : std::nullopt;
      const bool saves = is_due(settings.checkpoint_every_steps) || save_is_due_ || stop_ != Stop::kNone ||
                         counters_.best_step == counters_.step;
      if (saves || counters_.iteration % kIterationsPerCheck == 0) replicas_.run(runtime_);
      if (evaluation || saves || is_due(settings.report_every_steps)) report(stats, evaluation);
      if (saves) save(settings.algorithm->replay_saving());
    }
    return conclude();
  }

 private:
  bool finished() const { return counters_.step >= settings.total_steps; }

  bool is_due(Index every_steps) const {
    return finished() || (every_steps > 0 && counters_.step / every_steps > previous_step_ / every_steps);
  }

  void finish(Phase phase) {
    watch_.finish(phase);
    reporter_.finish(phase);
  }

  // False on every rank if one left its rollout unfinished, for lack of memory.
  bool collect(const Position& position) {
    progress().phase = Phase::kCollecting;
    std::array unfinished = {0.0};
    try {
      parts.collect(runtime_, position);
    } catch (const NearMemoryLimit&) {
      unfinished = {1.0};
    }
    if (parts.evaluator) parts.evaluator->environment().check_processes();
    finish(Phase::kCollecting);
    world.all_reduce_sum(unfinished);
    return unfinished[0] == 0;
  }

  TrainResult stop_within_rollout() {
    stop_ = Stop::kMemory;
    if (counters_.step == first_step_) {
      throw SharedError(ExitCode::kDoesNotFit,
                        fmt::format("{}. That was within the first rollout, so there is nothing new to save; mend the "
                                    "leak, or give the job more memory",
                                    why_stopped()));
    }
    if (counters_.step > saved_step_) {
      console.warn(
          "the rollout was left unfinished, so this checkpoint has no replay and a resume from it is not exact");
      save(ReplaySaving::kNone);
    }
    return conclude();
  }

  void advance(const UpdateStats& stats) {
    previous_step_ = counters_.step;
    counters_.step += settings.algorithm->steps_per_iteration(settings.slots);
    counters_.iteration += 1;
    counters_.updates += stats.updates;
    if (!stats.warning.empty() && !std::exchange(warned_, true)) console.warn(stats.warning);
  }

  // Pools the episodes that ended and the reasons to stop.
  void agree() {
    const EpisodeTotals own = parts.envs.take_totals();
    const bool out_of_time = settings.stop_after_seconds && since_start.seconds() >= *settings.stop_after_seconds;
    std::array sums = {
        own.count,
        own.returns,
        own.lengths,
        own.successes,
        out_of_time ? 1.0 : 0.0,
        stop_was_signalled() ? 1.0 : 0.0,
        watch_.node_is_near_limit() ? 1.0 : 0.0,
        reporter_.write_failure().empty() ? 0.0 : 1.0,
        settings.checkpoint_every_seconds && since_save_.seconds() >= *settings.checkpoint_every_seconds ? 1.0 : 0.0};
    world.all_reduce_sum(sums);
    const auto [episodes, returns, lengths, successes, timed_out, signalled, near_limit, unlogged, time_to_save] = sums;
    save_is_due_ = time_to_save > 0;
    counters_.episodes += static_cast<Index>(episodes);
    reporter_.count({episodes, returns, lengths, successes});
    if (settings.stop_after_steps && counters_.step - first_step_ >= *settings.stop_after_steps) stop_ = Stop::kSteps;
    if (timed_out > 0) stop_ = Stop::kTime;
    if (signalled > 0) stop_ = Stop::kSignal;
    if (near_limit > 0) stop_ = Stop::kMemory;
    if (unlogged > 0) stop_ = Stop::kMetrics;
  }

  std::optional<Evaluation> evaluate() {
    progress().phase = Phase::kEvaluating;
    const auto should_cancel = [this] {
      return stop_ == Stop::kMemory || stop_ == Stop::kSignal || stop_was_signalled() || watch_.rank_is_near_limit();
    };
    const auto evaluation = parts.evaluator.value().run(runtime_.acting, world, parts.acting_policy(runtime_),
                                                        settings.seed, should_cancel);
    finish(Phase::kEvaluating);
    evaluation_is_due = !evaluation;
    if (!evaluation) {
      agree();  // on why it was given up
      return std::nullopt;
    }
    last_evaluation_ = evaluation;
    // A tie goes to the policy that has trained longer.
    if (!counters_.best() || evaluation->mean_return >= counters_.best_return) {
      counters_.best_step = counters_.step;
      counters_.best_return = evaluation->mean_return;
    }
    return evaluation;
  }

  void report(const UpdateStats& stats, const std::optional<Evaluation>& evaluation) {
    hardware.report_fallback();
    reporter_.report(stats, evaluation, watch_.resident(), hardware.device_use(plan.ranks[world.rank()].device_bytes));
  }

  void save(ReplaySaving replay) {
    progress().phase = Phase::kSaving;
    const ModelHeader header{counters_.step,
                             settings.slots,
                             world.size(),
                             plan.splits_minibatches() ? plan.micro_batch_rows : 0,
                             plan.convolution_workspace,
                             settings.resolved.yaml(),
                             parts.policy.description().to_json(),
                             plan.gpu_paths.value_or(settings.gpu_paths),
                             checkpoint_digest_seed(settings.seed, counters_.step),
                             evaluation_is_due};
    const bool has_links =
        checkpoints_.save(world, counters_.step, counters_.best(), settings.checkpoints_kept, [&](const Path& folder) {
          if (world.is_first()) parts.files.write_model(folder, header, state, runtime_.device);
          parts.envs.environment().prepare_to_save();
          parts.files.write_shard(folder, header, world.rank(), parts.envs.slots(), state, runtime_.device, replay);
        });
    world.run_or_fail_all([&] {
      if (world.is_first()) RunFolder::note_checkpoint(run);
    });
    if (!has_links && !std::exchange(warned_of_links_, true))
      console.warn("this file system has no links, so checkpoints/latest and checkpoints/best are not made");
    finish(Phase::kSaving);
    since_save_.restart();
    saved_step_ = counters_.step;
  }

  std::string why_stopped() const {
    if (stop_ == Stop::kMemory) return watch_.describe_fault(world, settings.resolved.find("env.id").value_or(""));
    if (stop_ == Stop::kSignal) return "a signal asked for it";
    return stop_ == Stop::kSteps ? "stop.after_steps was reached" : "stop.after_time was reached";
  }

  std::string why_no_update() const {
    const std::optional<std::string> warmup = settings.resolved.find("replay.warmup");
    if (!warmup) return "algorithm.target_kl stopped every one; raise it";
    return fmt::format(
        "the replay never held enough to draw from (replay.warmup is {}); raise total_steps or lower that", *warmup);
  }

  TrainResult conclude() {
    const std::string step = format_count(counters_.step);
    const std::string checkpoint = checkpoints_.path_of(counters_.step).string();
    if (const std::string failure = world.broadcast(reporter_.write_failure()); !failure.empty())
      throw SharedError(ExitCode::kFailed, fmt::format("{}. The run was saved at step {}", failure, step));
    if (!finished()) {
      console.say(fmt::format("Stopping early: {}.", why_stopped()));
      return {ExitCode::kStopped,
              fmt::format("Stopped at step {}; continue with --resume.\nCheckpoint: {}", step, checkpoint), checkpoint};
    }
    std::string summary = fmt::format("Trained to step {} in {:.1f} s ({} steps/s).\n", step, reporter_.seconds(),
                                      format_count(std::llround(reporter_.steps_per_second())));
    if (counters_.updates == 0)
      summary = fmt::format("Ended at step {} with no update, so nothing was learned: {}.\n", step, why_no_update());
    if (last_evaluation_) {
      const Index cut = last_evaluation_->cut_episodes;
      summary +=
          fmt::format("Evaluation return {} over {}{}; the best was {} at step {}.\n",
                      format_return(last_evaluation_->mean_return), counted(last_evaluation_->episodes, "episode"),
                      cut > 0 ? fmt::format(", {} of them cut at eval.max_steps", cut) : "",
                      format_return(counters_.best_return), format_count(counters_.best_step));
    }
    return {ExitCode::kDone, summary + "Checkpoint: " + checkpoint, checkpoint};
  }

  Runtime runtime_;
  Counters& counters_;
  CheckpointFolder checkpoints_;
  Index first_step_;
  Index saved_step_;
  Index previous_step_ = 0;
  Reporter reporter_;
  MemoryWatch watch_;
  ReplicaCheck replicas_;
  Stopwatch since_save_;
  bool save_is_due_ = false;
  Stop stop_ = Stop::kNone;
  bool warned_ = false;
  bool warned_of_links_ = false;
  std::optional<Evaluation> last_evaluation_;
};

}  // namespace

TrainResult run_loop(const ReadyRank& rank) { return Loop(rank).train(); }

}  // namespace lockstep
