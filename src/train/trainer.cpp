#include "train/trainer.hpp"

#include <array>
#include <utility>

#include "core/units.hpp"
#include "metrics/progress_log.hpp"

namespace lockstep {

namespace {

constexpr Index kIterationsPerReplicaCheck = 200;  // there is also one before each save

struct NearMemoryLimit : std::exception {};

}  // namespace

Trainer::Trainer(const Group& world, Settings settings, const TrainRequest& request, const StopToken& stop,
                 const Stopwatch& since_start)
    : world_(world),
      stop_token_(stop),
      since_start_(since_start),
      console_(world),
      settings_(std::move(settings)),
      watchdog_(world, settings_.stop.stall_timeout_seconds) {
  progress().phase = Phase::kStarting;
  files_ = std::make_unique<RunFiles>(world_, console_, request, settings_);
  rank_ = std::make_unique<TrainingRank>(world_, console_, settings_, files_->resume_point());
  files_->create(settings_, rank_->plan(), counters());
  watchdog_.watch_nodes(world_, files_->folder());

  Components& components = rank_->components();
  first_step_ = saved_step_ = counters().step;
  if (const std::optional<ResumePoint>& resumed = files_->resume_point())
    evaluation_is_due_ = resumed->header.evaluation_is_due;
  reporter_ = std::make_unique<Reporter>(world_, console_, rank_->plan(), counters(), settings_);
  reporter_->add_file_sinks(files_->metrics_path());
  world_.run_or_fail_all([&] {
    if (world_.is_first() && !request.progress.empty())
      reporter_->add_sink(
          std::make_unique<ProgressLog>(request.progress, files_->folder(), first_step_, settings_.total_steps));
  });
  memory_watch_ = std::make_unique<MemoryWatch>(rank_->plan(), world_.rank(), rank_->hardware().node(),
                                                [&components] { return components.process_bytes(); });
  replica_check_ = std::make_unique<ReplicaCheck>(rank_->state(), components.files.staging());
  components.envs.call_before_steps([this] {
    if (memory_watch_->rank_is_near_limit()) throw NearMemoryLimit();
  });
  since_save_.restart();
}

TrainResult Trainer::run() {
  if (evaluation_is_due_) {
    if (const std::optional<Evaluation> evaluation = evaluate()) reporter_->show(evaluation);
  }
  while (!is_finished() && stop_reason_ == StopReason::kNone) {
    const std::optional<UpdateStats> stats = step();
    if (!stats) return stop_within_rollout();
    const std::optional<Evaluation> evaluation = is_due(settings_.eval.every_steps) ? evaluate() : std::nullopt;
    const bool saves = is_due(settings_.checkpoint.every_steps) || timed_save_is_due_ ||
                       stop_reason_ != StopReason::kNone || counters().best_step == counters().step;
    if (saves || counters().iteration % kIterationsPerReplicaCheck == 0)
      replica_check_->run(rank_->hardware().runtime());
    const bool reports = evaluation || saves || is_due(settings_.report_every_steps);
    if (reports) report(*stats, evaluation);
    if (saves) save();
    if (reports && !is_finished() && stop_reason_ == StopReason::kNone)
      rank_->hardware().hold_simulator_to_budget(rank_->plan().ranks[world_.rank()], counters().step);
  }
  return conclude();
}

std::optional<UpdateStats> Trainer::step() {
  if (!collect()) return std::nullopt;
  return learn(rank_->hardware().runtime().reducer);
}

bool Trainer::has_reached_return() const {
  return settings_.stop.at_return && counters().best() && counters().best_return >= *settings_.stop.at_return;
}

Position Trainer::position() const {
  return {counters().iteration, 1 - static_cast<double>(counters().step) / static_cast<double>(settings_.total_steps)};
}

bool Trainer::is_due(Index every_steps) const {
  return is_finished() || (every_steps > 0 && counters().step / every_steps > previous_step_ / every_steps);
}

void Trainer::finish(Phase phase) {
  memory_watch_->finish(phase);
  reporter_->finish(phase);
}

bool Trainer::collect() {
  progress().phase = Phase::kCollecting;
  Components& components = rank_->components();
  bool is_unfinished = false;
  try {
    components.collect(rank_->hardware().runtime(), counters().iteration);
  } catch (const NearMemoryLimit&) {
    is_unfinished = true;
  }
  if (components.evaluator) components.evaluator->environment().check_processes();
  finish(Phase::kCollecting);
  std::array unfinished_ranks = {is_unfinished ? 1.0 : 0.0};
  world_.all_reduce_sum(unfinished_ranks);
  if (unfinished_ranks[0] > 0) stop_reason_ = StopReason::kMemory;
  return unfinished_ranks[0] == 0;
}

UpdateStats Trainer::learn(Reducer& reducer) {
  progress().phase = Phase::kLearning;
  evaluation_is_due_ = false;
  const UpdateStats stats = rank_->components().learn({rank_->hardware().device(), world_, reducer}, position());
  finish(Phase::kLearning);
  previous_step_ = counters().step;
  counters().step += settings_.algorithm->steps_per_iteration(settings_.slots);
  counters().iteration += 1;
  counters().updates += stats.updates;
  if (!stats.warning.empty() && !std::exchange(has_warned_, true)) console_.warn(stats.warning);
  all_reduce_status();
  return stats;
}

// Sums the episodes that ended and the reasons to stop, in one allreduce.
void Trainer::all_reduce_status() {
  const auto has_passed = [](const Stopwatch& clock, std::optional<double> seconds) {
    return seconds && clock.seconds() >= *seconds ? 1.0 : 0.0;
  };
  const EpisodeTotals own = rank_->components().envs.take_totals();
  std::array sums = {own.count,
                     own.returns,
                     own.lengths,
                     own.successes,
                     has_passed(since_start_, settings_.stop.after_seconds),
                     stop_token_.stop_requested() ? 1.0 : 0.0,
                     memory_watch_->node_is_near_limit() ? 1.0 : 0.0,
                     reporter_->write_failure().empty() ? 0.0 : 1.0,
                     has_passed(since_save_, settings_.checkpoint.every_seconds)};
  world_.all_reduce_sum(sums);
  const auto [episodes, returns, lengths, successes, timed_out, signalled, near_limit, unlogged, time_to_save] = sums;
  timed_save_is_due_ = time_to_save > 0;
  counters().episodes += static_cast<Index>(episodes);
  reporter_->add_episodes({episodes, returns, lengths, successes});
  const std::optional<Index> max_steps = settings_.stop.after_steps;
  if (max_steps && counters().step - first_step_ >= *max_steps) stop_reason_ = StopReason::kSteps;
  if (timed_out > 0) stop_reason_ = StopReason::kTime;
  if (signalled > 0) stop_reason_ = StopReason::kSignal;
  if (near_limit > 0) stop_reason_ = StopReason::kMemory;
  if (unlogged > 0) stop_reason_ = StopReason::kMetrics;
}

std::optional<Evaluation> Trainer::evaluate() {
  Components& components = rank_->components();
  if (!components.evaluator) return std::nullopt;
  progress().phase = Phase::kEvaluating;
  const Runtime runtime = rank_->hardware().runtime();
  components.sync_acting_policy(runtime);
  std::optional<Evaluation> evaluation = components.evaluator->run(runtime.acting, world_, settings_.seed, [this] {
    return stop_reason_ == StopReason::kMemory || stop_reason_ == StopReason::kSignal || stop_token_.stop_requested() ||
           memory_watch_->rank_is_near_limit();
  });
  finish(Phase::kEvaluating);
  evaluation_is_due_ = !evaluation;
  if (!evaluation) {
    all_reduce_status();  // so that every rank knows why it was cancelled
    return std::nullopt;
  }
  last_evaluation_ = evaluation;
  // A tie goes to the policy that has trained longer.
  if (!counters().best() || evaluation->mean_return >= counters().best_return) {
    counters().best_step = counters().step;
    counters().best_return = evaluation->mean_return;
  }
  return evaluation;
}

void Trainer::report(const UpdateStats& stats, const std::optional<Evaluation>& evaluation) {
  Hardware& hardware = rank_->hardware();
  hardware.report_fallback();
  rank_->components().take_totals(reporter_->info_totals());
  reporter_->report(stats.metrics, evaluation, memory_watch_->resident(),
                    hardware.device_use(rank_->plan().ranks[world_.rank()].device_bytes));
}

void Trainer::save(ReplaySaving replay) {
  progress().phase = Phase::kSaving;
  Components& components = rank_->components();
  Device& device = rank_->hardware().device();
  const Plan& plan = rank_->plan();
  ModelHeader header{counters().step,
                     settings_.slots,
                     world_.size(),
                     plan.splits_minibatches() ? plan.micro_batch_rows : 0,
                     plan.convolution_workspace,
                     settings_.resolved.yaml(),
                     components.groups.front().policy.description().to_json(),
                     plan.gpu_paths.value_or(settings_.device.gpu_paths),
                     checkpoint_digest_seed(settings_.seed, counters().step),
                     evaluation_is_due_};
  for (const TrainedGroup& group : components.groups) {
    const PolicyDescription& policy = group.policy.description();
    if (components.groups.size() > 1) header.group_policies[policy.group] = policy.to_json();
  }
  files_->save_checkpoint(counters(), settings_.checkpoint.keep, [&](const Path& folder) {
    if (world_.is_first()) components.files.write_model(folder, header, rank_->state(), device);
    components.envs.prepare_to_save();
    components.files.write_shard(folder, header, world_.rank(), components.envs.slots(), rank_->state(), device,
                                 replay);
  });
  finish(Phase::kSaving);
  since_save_.restart();
  saved_step_ = counters().step;
}

TrainResult Trainer::stop_within_rollout() {
  if (counters().step == first_step_) {
    throw SharedError(ExitCode::kDoesNotFit,
                      fmt::format("{}. That was within the first rollout, so there is nothing new to save; mend the "
                                  "leak, or give the job more memory",
                                  describe_stop()));
  }
  if (counters().step > saved_step_) {
    console_.warn(
        "the rollout was left unfinished, so this checkpoint has no replay and a resume from it is not exact");
    save(ReplaySaving::kNone);
  }
  return conclude();
}

std::string Trainer::describe_stop() const {
  if (stop_reason_ == StopReason::kMemory)
    return memory_watch_->describe_growth(world_, settings_.resolved.find("env.id").value_or(""));
  if (stop_reason_ == StopReason::kSignal) return "a signal asked for it";
  return stop_reason_ == StopReason::kSteps ? "stop.after_steps was reached" : "stop.after_time was reached";
}

TrainResult Trainer::conclude() {
  const std::string step = format_count(counters().step);
  const Path checkpoint = files_->checkpoint_path(counters().step);
  if (const std::string failure = world_.broadcast(reporter_->write_failure()); !failure.empty())
    throw SharedError(ExitCode::kFailed, fmt::format("{}. The run was saved at step {}", failure, step));
  TrainResult result{.checkpoint = checkpoint};
  if (has_reached_return() && counters().step == first_step_) {
    result.summary =
        fmt::format("Already finished: the evaluation at step {} reached stop.at_return; raise that to go on.\n",
                    format_count(counters().best_step));
  } else if (is_finished()) {
    reporter_->warn_of_missing_info();
    result.summary = reporter_->summarize(last_evaluation_, settings_.resolved.find("replay.warmup"));
    if (has_reached_return()) result.summary += "That reaches stop.at_return.\n";
  } else {
    console_.say(fmt::format("Stopping early: {}.", describe_stop()));
    result.code = ExitCode::kStopped;
    result.summary = fmt::format("Stopped at step {}; continue with --resume.\n", step);
  }
  result.summary += "Checkpoint: " + checkpoint.string();
  rank_->hardware().disconnect();
  if (console_.is_terminal()) console_.say("");
  return result;
}

}  // namespace lockstep
