#include "train/training_rank.hpp"

#include <algorithm>

#include "core/text.hpp"
#include "core/units.hpp"
#include "device/cpu/cpu_device.hpp"
#include "memory/budgets.hpp"
#include "memory/reserves.hpp"
#include "plan/small_job.hpp"
#include "train/job_trials.hpp"
#include "train/model_summary.hpp"
#include "train/start_up.hpp"

namespace lockstep {

TrainingRank::TrainingRank(const Group& world, Console& console, Settings& settings,
                           const std::optional<ResumePoint>& resume)
    : world_(world), console_(console), settings_(settings), resume_(resume), hardware_(world, settings, console) {
  settings.apply_placement(hardware_.machine(), world_.rank());
  WorkspaceLimits earlier{0, 0};
  if (resume) {
    settings.device.gpu_paths = complete(settings.device.gpu_paths, resume->header.gpu_paths);
    earlier = {resume->header.micro_batch_rows, resume->header.convolution_workspace};
  }
  if (settings.device.gpu_paths.bf16 == true) {
    std::array lacking = {settings.device.cpus_use_bf16() ? 0.0 : 1.0};
    world_.all_reduce_max(lacking);
    settings.device.some_cpu_lacks_bf16 = lacking[0] > 0;
  }
  plan_ = start_hardware(world_, settings_, hardware_, earlier);
  announce_plan();
  allocate();
  announce_precision();
  warm_up();
  check_gpu_budget();
}

void TrainingRank::announce_plan() {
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

void TrainingRank::announce_precision() {
  if (settings_.device.gpu_paths.bf16 != true) return;
  if (plan_.machine.uses_gpus()) {
    if (settings_.actors.on_cpu)
      console_.warn("with actors.device=cpu the actors compute in fp32, and only the learner in bf16");
    return;
  }
  if (settings_.device.some_cpu_lacks_bf16) {
    console_.warn(
        "device.precision=bf16 needs a GPU, or processors with AVX512-BF16 on every rank, so this job computes in "
        "fp32");
    return;
  }
  Index rounded = 0;
  for (const TrainState* state : components().networks()) {
    for (Index layer = 0; layer < state->network.graph().size(); ++layer)
      rounded += state->network.operands().is_rounded(layer) ? 1 : 0;
  }
  if (rounded == 0) {
    console_.warn(
        "on a CPU, device.precision=bf16 applies to convolutions and to layers with 256 inputs and outputs or more, so "
        "this job computes in fp32");
  } else {
    console_.say(fmt::format("Precision: bf16 in {}, and fp32 in the rest", counted(rounded, "layer")));
  }
}

void TrainingRank::announce_gpu_paths() {
  console_.say(format_gpu_paths(plan_));
  if (const std::string advice = advise_on_small_job(settings_, plan_); !advice.empty()) console_.say(advice);
  if (!resume_) return;
  for (const GpuPath& path :
       {kConvolutionPath, kLstmPath, kTf32Path, kMatmulPath, kPrecisionPath, kFusedMlpPath, kReplayPath, kEnvPath}) {
    const std::optional<bool> before = resume_->header.gpu_paths.*path.choice;
    const std::optional<bool> now = plan_.gpu_paths.value().*path.choice;
    if (!before || !now || before == now) continue;
    console_.warn(fmt::format("{} was {} before, so rounding will differ from an unbroken run's", path.config_key(),
                              path.name_of(*before)));
  }
}

void TrainingRank::allocate() {
  const RankShard shard{world_.rank(), world_.size(), limits_of(plan_), plan_.machine.uses_gpus()};
  world_.run_or_fail_all([&] {
    memory_ = RankMemory::make(hardware_.device(),
                               [&](const MemoryScope& memory) { components_.emplace(memory, settings_, shard); });
  });
  if (const std::string way = components().describe_gpu_arrays(shard); !way.empty()) console_.say(way);
  if (const std::string overlap = components().describe_overlap(); !overlap.empty()) console_.say(overlap);
  if (PathChoice* choice = hardware_.path_choice()) choice->choose_copies(components().files.staging());
  world_.run_or_fail_all([&] {
    threads_.emplace(
        std::min(hardware_.threads(), settings_.env_spec->useful_threads(components().envs.slots().count)));
    components().open_environments(*threads_, hardware_.device());
  });
  if (PathChoice* choice = hardware_.path_choice()) try_paths_in_place(*choice);
  bool has_replay = true;
  world_.run_or_fail_all([&] {
    if (resume_)
      has_replay = components().restore(hardware_.device(), resume_->checkpoint, resume_->header, memory_->state());
  });
  const std::string taken = resume_ ? "" : components().start(hardware_.device(), world_);
  if (!taken.empty()) console_.say(taken);
  console_.warn_once(world_,
                     has_replay ? "" : "the checkpoint has no replay, so learning waits until it has filled again");
  if (resume_) announce_restarts();
}

void TrainingRank::announce_restarts() {
  if (!settings_.env_spec->resumes_episodes()) {
    console_.say("The environment's state is not in a checkpoint, so every slot starts a new episode.");
    return;
  }
  const VectorEnv& envs = components().envs;
  std::array restarted = {static_cast<double>(std::ranges::count(envs.restarted(), 1))};
  world_.all_reduce_sum(restarted);
  const std::vector<std::string> causes = world_.gather(std::string(envs.restart_cause()));
  const auto cause = std::ranges::find_if_not(causes, &std::string::empty);
  if (cause == causes.end()) return;
  console_.say(fmt::format("A new episode starts in {} of {}, since {}.", restarted[0],
                           counted(settings_.slots, "slot"), *cause));
}

// These trials run in the job's own buffers, before there is any state to lose.
void TrainingRank::try_paths_in_place(PathChoice& choice) {
  Device& device = hardware_.device();
  choice.confirm(kFusedMlpPath, "layers are launched one by one", [&] {
    std::string problem;
    for (TrainedGroup& group : components().groups) {
      if (problem.empty() && group.policy.fused() != nullptr)
        problem = try_fused_mlp(device, group, choice.paths().tf32 == true || choice.paths().bf16 == true);
    }
    return problem;
  });
  for (TrainedGroup& group : components().groups) group.policy.use_fused(choice.paths().fused_mlp == true);
  capturer_ = GraphCapturer(choice.paths().graphs == true, choice.paths().pinned_copies == true, [this](Index own) {
    std::array most = {static_cast<double>(own)};
    world_.all_reduce_max(most);
    return static_cast<Index>(most[0]);
  });
  // No graph changes a bit, so their length may follow what the budget has to spare.
  constexpr Bytes kGraphNode = 64 * kKiB;  // as a user measured with CUDA 11
  const RankPlan& own = plan_.ranks[world_.rank()];
  capturer_.limit_nodes((reserve::kGraphs + own.device_budget - own.device_bytes) / kGraphNode);
  if (capturer_.is_enabled()) components().capture_before_start(hardware_.runtime(), capturer_);
  world_.run_or_fail_all([&] { memory_->zero(device); });
}

void TrainingRank::warm_up() {
  components().warm_up(hardware_.runtime(), capturer_);
  if (PathChoice* choice = hardware_.path_choice()) {
    choice->choose_graphs(capturer_);
    plan_.gpu_paths = choice->paths();
    plan_.captured_graphs = capturer_.captured_graphs();
    hardware_.report_fallback();
    announce_gpu_paths();
    console_.warn_once(
        world_,
        capturer_.was_limited()
            ? "the GPU budget has little to spare, so CUDA graphs are shorter or fewer, which costs only launches"
            : "");
  }
}

// Kernels and NCCL's connections take their memory at first use, so this comes after the warm-up.
void TrainingRank::check_gpu_budget() {
  const RankPlan& own = plan_.ranks[world_.rank()];
  const DeviceUse use = hardware_.device_use(own.device_bytes);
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

}  // namespace lockstep
