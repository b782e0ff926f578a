#include "train/train.hpp"

#include "checkpoint/checkpoint_folder.hpp"
#include "checkpoint/run_folder.hpp"
#include "core/file_errors.hpp"
#include "core/units.hpp"
#include "device/cpu/cpu_device.hpp"
#include "device/rank_memory.hpp"
#include "distributed/watchdog.hpp"
#include "memory/budgets.hpp"
#include "plan/planner.hpp"
#include "plan/small_job.hpp"
#include "train/launch_checks.hpp"
#include "train/model_summary.hpp"
#include "train/resume.hpp"
#include "train/start_up.hpp"

namespace lockstep {
namespace {

// Nothing is allocated or written until the steps before have shown that the job can run.
class Launch {
 public:
  Launch(const Group& world, const TrainRequest& request, Settings settings, const Stopwatch& since_start)
      : since_start_(since_start), world_(world), console_(world), settings_(std::move(settings)) {
    watchdog_.emplace(world_, settings_.stall_timeout_seconds);
    claim_run_folder(request);
    check_all_reach_folder(world_, run_);
    if (request.resume) find_where_to_resume();
    hardware_.emplace(world_, settings_, console_);
    settings_.apply_placement(hardware_->machine(), world_.rank());
    if (resume_) settings_.gpu_paths = complete(settings_.gpu_paths, resume_->header.gpu_paths);
    plan_ = start_hardware(world_, settings_, *hardware_, earlier_limits());
    announce();
    allocate();
    warm_up();
    write_run_folder();
    watchdog_->watch_nodes(world_, run_);
  }

  TrainResult train() {
    TrainResult result =
        run_loop({world_, settings_, plan_, *hardware_, *parts_, memory_->state(), console_, since_start_, run_,
                  folder_ ? folder_->metrics_path() : Path(), resume_ && resume_->header.evaluation_is_due});
    hardware_->disconnect();
    if (console_.is_terminal()) console_.say("");
    return result;
  }

 private:
  RankShard shard() const { return {world_.rank(), world_.size(), limits_of(plan_), plan_.machine.uses_gpus()}; }

  void claim_run_folder(const TrainRequest& request) {
    world_.run_or_fail_all([&] {
      if (world_.is_first())
        with_file_errors("open the run folder",
                         [&] { folder_.emplace(request.config, request.run_folder(), request.resume); });
    });
    share_run_folder();
  }

  void share_run_folder() { run_ = world_.broadcast(folder_ ? folder_->path().string() : ""); }

  void find_where_to_resume() {
    resume_ = find_resume_point(world_, run_, settings_);
    if (!resume_) {
      world_.run_or_fail_all([&] {
        if (folder_ && folder_->check_restart())
          console_.say(fmt::format("{} ended before its first checkpoint, so it starts again.", run_.string()));
      });
      return;
    }
    for (const std::string& warning : resume_->warnings) console_.warn(warning);
    console_.say(fmt::format("Resuming {} at step {}.", run_.string(), format_count(resume_->header.step)));
    for (const std::string& change : resume_->changes) console_.say(fmt::format("Changed: {}.", change));
    if (!settings_.env_spec->resumes_episodes())
      console_.say("The environment's state is not in a checkpoint, so every slot starts a new episode.");
  }

  WorkspaceLimits earlier_limits() const {
    return resume_ ? WorkspaceLimits{resume_->header.micro_batch_rows, resume_->header.convolution_workspace}
                   : WorkspaceLimits{0, 0};
  }

  void announce() {
    console_.say(summarize_model(settings_));
    console_.say(format_placement(plan_, fmt::format("CPU ({})", vector_set_name(widest_vector_set()))) +
                 format_micro_batches(plan_));
    const Index split = plan_.splits_minibatches() ? plan_.micro_batch_rows : 0;
    if (resume_ && resume_->header.shards == world_.size() &&
        (resume_->header.micro_batch_rows != split ||
         resume_->header.convolution_workspace != plan_.convolution_workspace)) {
      console_.warn(
          "the micro-batches or cuDNN's workspace are not as before, so rounding will differ from an unbroken run's");
    }
  }

  void announce_gpu_paths() {
    console_.say(format_gpu_paths(plan_));
    if (const std::string advice = advise_on_small_job(settings_, plan_); !advice.empty()) console_.say(advice);
    if (!resume_) return;
    for (const GpuPath& path : {kConvolutionPath, kLstmPath, kTf32Path}) {
      const std::optional<bool> before = resume_->header.gpu_paths.*path.choice;
      const std::optional<bool> now = plan_.gpu_paths.value().*path.choice;
      if (!before || !now || before == now) continue;
      console_.warn(fmt::format("device.{} was {} before, so rounding will differ from an unbroken run's", path.key,
                                path.name_of(*before)));
    }
  }

  void allocate() {
    world_.run_or_fail_all([&] {
      memory_ = RankMemory::make(hardware_->device(),
                                 [&](const MemoryScope& memory) { parts_.emplace(memory, settings_, shard()); });
    });
    if (PathChoice* choice = hardware_->path_choice()) {
      choice->choose_copies(parts_->files.staging());
      capturer_ = GraphCapturer(choice->paths().graphs == true, choice->paths().pinned_copies == true);
    }
    bool has_replay = true;
    world_.run_or_fail_all([&] {
      parts_->learner->capture_optimizer_step(hardware_->device(), capturer_);
      threads_.emplace(std::min(hardware_->threads(), settings_.env_spec->useful_threads(parts_->envs.slots().count)));
      parts_->open_environments(*threads_);
      if (resume_)
        has_replay = parts_->restore(hardware_->device(), resume_->checkpoint, resume_->header, memory_->state());
    });
    if (!resume_) parts_->start(hardware_->device(), world_);
    console_.warn_once(world_,
                       has_replay ? "" : "the checkpoint has no replay, so learning waits until it has filled again");
  }

  // Kernels and NCCL's connections take their memory at first use, so only now can the budget be judged.
  void warm_up() {
    parts_->warm_up(hardware_->runtime(), capturer_);
    if (PathChoice* choice = hardware_->path_choice()) {
      choice->choose_graphs(capturer_);
      plan_.gpu_paths = choice->paths();
      plan_.captured_graphs = capturer_.captured_graphs();
      hardware_->report_fallback();
      announce_gpu_paths();
    }
    const RankPlan& own = plan_.ranks[world_.rank()];
    const DeviceUse use = hardware_->device_use(own.device_bytes);
    std::string excess;
    if (use.bytes > own.device_budget) {
      excess = fmt::format(
          "after a warm-up update rank {} {} {} of {}, past its budget of {} (the plan was {}); raise "
          "device.memory_fraction, run fewer ranks, or set device.graphs=false or a smaller memory.micro_batch than {}",
          world_.rank(), use.counted_by_driver ? "holds" : "seems to hold", format_bytes(use.bytes),
          describe_gpu(plan_.machine.placements[world_.rank()]), format_bytes(own.device_budget),
          format_bytes(own.device_bytes), plan_.micro_batch_rows);
    }
    world_.run_or_fail_all([&] {
      if (!excess.empty() && use.counted_by_driver) does_not_fit("{}", excess);
    });
    console_.warn_once(world_, excess);
  }

  void write_run_folder() {
    Counters& counters = parts_->counters;
    const std::optional<Index> former_best = counters.best();
    if (resume_ && resume_->changes_scores) counters.forget_best();
    world_.run_or_fail_all([&] {
      if (!folder_) return;
      with_file_errors("prepare the run folder", [&] {
        create_run_folder(*folder_);
        if (resume_) repair_checkpoints(*resume_, former_best);
      });
    });
    share_run_folder();  // another job may have taken the default's number
    console_.say(fmt::format("Run folder: {}", run_.string()));
  }

  void create_run_folder(RunFolder& folder) {
    folder.create(resume_.has_value());
    if (!folder.is_locked())
      console_.warn("this file system has no locks; take care that no other job uses " + folder.path().string());
    const Path kept = folder.write_config(settings_.resolved.yaml(), resume_ ? resume_->header.config : "");
    if (!kept.empty()) console_.say(fmt::format("The config.yaml that was there is kept as {}.", kept.string()));
    replace_file(folder.path() / "plan.json", plan_json(plan_, {}));
  }

  void repair_checkpoints(const ResumePoint& point, std::optional<Index> best) {
    const CheckpointFolder checkpoints(run_);
    checkpoints.repair(point.header.step, best, point.damaged);
    if (!best) return;
    if (!checkpoints.find(*best)) {
      console_.say(fmt::format("The best checkpoint, of step {}, is not in this folder.", format_count(*best)));
    } else if (point.changes_scores) {
      checkpoints.keep_former_best(*best);
      console_.say(
          fmt::format("Earlier scores cannot be compared with later ones, so the best is judged afresh. That "
                      "of step {} stays as checkpoints/best-{}.",
                      format_count(*best), *best));
    }
  }

  const Stopwatch& since_start_;
  const Group& world_;
  Console console_;
  Settings settings_;
  std::optional<RunFolder> folder_;  // on the first rank
  Path run_;
  std::optional<ResumePoint> resume_;
  std::optional<Hardware> hardware_;
  Plan plan_;
  GraphCapturer capturer_{false};
  std::unique_ptr<RankMemory> memory_;
  std::optional<ThreadPool> threads_;
  std::optional<Components> parts_;
  std::optional<Watchdog> watchdog_;  // last, so that it does not time the others' closing
};

// Before the folder is locked, so that it may be read-only.
std::optional<TrainResult> find_finished_run(const Group& world, const TrainRequest& request,
                                             const Settings& settings) {
  Path run;
  world.run_or_fail_all([&] {
    if (world.is_first()) run = request.run_folder();
  });
  const std::optional<ResumePoint> point = find_finished_point(world, world.broadcast(run.string()), settings);
  if (!point) return std::nullopt;
  Console console(world);
  for (const std::string& warning : point->warnings) console.warn(warning);
  return TrainResult{ExitCode::kDone,
                     fmt::format("Already finished at step {}; raise total_steps to go on.\nCheckpoint: {}",
                                 format_count(point->header.step), point->checkpoint.string()),
                     point->checkpoint};
}

}  // namespace

TrainResult train(const Group& world, const TrainRequest& request) {
  const Stopwatch since_start;
  check_same_request(world, request);
  Settings settings = read_settings(request, world);
  world.run_or_fail_all([&] { settings.check_ranks(world.size()); });
  if (request.resume) {
    if (std::optional<TrainResult> finished = find_finished_run(world, request, settings)) return *finished;
  }
  return Launch(world, request, std::move(settings), since_start).train();
}

}  // namespace lockstep
