#include "runtime/place_rank.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <cstdlib>
#include <set>

#include "core/text.hpp"
#include "core/units.hpp"
#include "device/cuda/loader.hpp"
#include "distributed/cores.hpp"
#include "distributed/placement.hpp"
#include "memory/reserves.hpp"

namespace lockstep {
namespace {

void choose_threads(const Group& world, const Group& node, const Settings& settings, Console& console,
                    RankPlacement& placement) {
  const CoreShare cores = share_cores(node.gather(affinity_mask()), node.rank(), launcher_cores(), core_limit());
  const Index useful = settings.env_spec->useful_threads(share_of(settings.slots, world.rank(), world.size()).count);
  const Index by_actors = settings.actors.threads.value_or(std::min(useful, cores.unpinned));
  const Index asked = std::max(by_actors, settings.device.threads.value_or(1));
  std::string warning;
  if (asked > cores.pinned_to) {
    warning = fmt::format("rank {} is confined to {} and asks for {} ({}.threads). ", world.rank(),
                          counted(cores.pinned_to, "core"), counted(asked, "thread"),
                          asked > by_actors ? "device" : "actors");
    if (environment_variable("OMPI_COMM_WORLD_RANK") && cores.pinned_to < launcher_cores()) {
      warning += fmt::format("mpirun pinned it: add --bind-to none, or --map-by slot:PE={}", asked);
    } else {
      warning += environment_variable("SLURM_STEP_ID") ? fmt::format("Give srun --cpus-per-task={}", asked)
                                                       : "It will use fewer";
    }
  }
  console.warn_once(world, warning);
  placement.cores = cores.own;
  placement.threads = std::min(settings.actors.threads.value_or(cores.own), cores.pinned_to);
  placement.network_threads = std::min(settings.device.threads.value_or(cores.own), cores.pinned_to);
}

HostLimit find_host_limit(const Group& world, const Group& node, const MemoryRules& rules) {
  std::array held = {static_cast<double>(ResidentMeter().read().anonymous)};
  node.all_reduce_sum(held);
  const Bytes launcher = world.size() > 1 ? reserve::kLauncher : 0;
  return tightest(host_limits(static_cast<Bytes>(held[0]) + launcher + rules.run_folder_in_memory.value_or(0)));
}

// The variable, as NAME=VALUE, that shows that this Slurm job was given GPUs or asked for any. Empty if none does.
std::string sign_of_slurm_gpus() {
  for (const char* name : {"SLURM_STEP_GPUS", "SLURM_JOB_GPUS"}) {
    const std::string ids = environment_variable(name).value_or("");
    if (!ids.empty()) return fmt::format("{}={}", name, printable(ids));
  }
  for (const char* name :
       {"SLURM_GPUS_ON_NODE", "SLURM_GPUS", "SLURM_GPUS_PER_NODE", "SLURM_GPUS_PER_SOCKET", "SLURM_GPUS_PER_TASK"}) {
    const std::string counts = environment_variable(name).value_or("");
    for (const std::string& count : split(counts, ',')) {  // each is [TYPE:]COUNT
      if (parse_integer(count.substr(count.rfind(':') + 1)).value_or(0) > 0)
        return fmt::format("{}={}", name, printable(counts));
    }
  }
  return "";
}

// Slurm 20.11 has no SLURM_GPUS_ON_NODE, but lists the GPUs.
std::optional<Index> slurm_gpus_on_node() {
  if (const auto count = parse_integer(environment_variable("SLURM_GPUS_ON_NODE").value_or(""))) return count;
  for (const char* name : {"SLURM_STEP_GPUS", "SLURM_JOB_GPUS"}) {
    if (const auto ids = environment_variable(name)) return std::ssize(split(*ids, ','));
  }
  return std::nullopt;
}

// False, after saying why, if the job is to run on CPUs.
bool agree_on_gpus(const Group& world, const GpuSurvey& survey, DeviceKind kind, Console& console) {
  std::array equipped = {survey.cards.empty() ? 0.0 : 1.0};
  world.all_reduce_sum(equipped);
  if (equipped[0] == 0 && kind == DeviceKind::kAuto) {
    world.run_or_fail_all([&] {
      const std::string sign = sign_of_slurm_gpus();
      if (sign.empty()) return;
      bad_input(
          "Slurm gave this job GPUs ({}), and node {} has no usable GPU: {}. To use CPUs instead, set device.kind=cpu",
          sign, host_name(), survey.why_none);
    });
    console.say(fmt::format("Using the CPU: {}.", survey.why_none));
    return false;
  }
  world.run_or_fail_all([&] {
    if (!survey.cards.empty()) return;
    bad_input(
        "{}, and node {} has no usable GPU: {}. Give every node of the job a GPU (with Slurm, --gpus-per-node), or set "
        "device.kind=cpu",
        kind == DeviceKind::kCuda ? "device.kind is cuda" : "other ranks have GPUs", host_name(), survey.why_none);
  });
  return true;
}

// Slurm's per-task binding hides each rank's card from the others, and NCCL then fails on trying to reach it directly.
std::string avoid_hidden_peers(const std::vector<std::vector<std::string>>& visible,
                               const std::multiset<std::string>& taken) {
  const auto sees_all = [&](const std::vector<std::string>& list) {
    return std::ranges::all_of(taken, [&](const std::string& uuid) { return std::ranges::count(list, uuid) > 0; });
  };
  if (!environment_variable("SLURM_STEP_ID") || std::ranges::all_of(visible, sees_all)) return "";
  const auto disabled = environment_variable("NCCL_P2P_DISABLE");
  if (disabled && disabled != "0") return "";
  setenv("NCCL_P2P_DISABLE", "1", 0);  // NOLINT(concurrency-mt-unsafe): NCCL has not started
  return fmt::format(
      "Slurm hides the ranks' GPUs from each other, so {}. For direct links use --gpus-per-node without "
      "--gpus-per-task or --gpu-bind, or add --gres-flags=allow-task-sharing",
      disabled ? "NCCL may fail with NCCL_P2P_DISABLE=0" : "NCCL will go through host memory (NCCL_P2P_DISABLE=1)");
}

// Empty unless this rank shares its card although the job has another to spare on the node.
std::string point_out_idle_cards(const GpuSurvey& survey, const std::multiset<std::string>& taken,
                                 const RankPlacement& placement) {
  const auto sharers = static_cast<Index>(taken.count(placement.gpu.uuid));
  if (sharers == 1) return "";
  const std::string sharing = fmt::format("{} share one GPU on node {}", counted(sharers, "rank"), placement.host);
  const bool under_daemon = environment_variable("OMPI_COMM_WORLD_RANK") && environment_variable("SLURM_STEP_ID");
  if (under_daemon && environment_variable("SLURM_GPUS_PER_TASK")) {
    return sharing +
           ", because Slurm gave mpirun's daemon there the GPUs of one task. Use --gpus-per-node instead of "
           "--gpus-per-task, or start the ranks with srun";
  }
  // The cards that Slurm has not given to this job are not idle, but other jobs'.
  const Index allocated = slurm_gpus_on_node().value_or(survey.cards_in_node);
  const Index idle = allocated - std::ssize(std::set(taken.begin(), taken.end()));
  if (idle <= 0) return "";
  return fmt::format(
      "{} while this job leaves {} there idle. If the job may use them, let its ranks see them (CUDA_VISIBLE_DEVICES "
      "is '{}'; with Slurm, --gpus-per-node)",
      sharing, counted(idle, "GPU"), printable(environment_variable("CUDA_VISIBLE_DEVICES").value_or("")));
}

void take_gpu(const Group& world, const Group& node, const GpuSurvey& survey, Console& console,
              RankPlacement& placement) {
  std::vector<std::string> own;
  for (const GpuInfo& card : survey.cards) own.push_back(card.uuid);
  std::vector<std::vector<std::string>> visible;
  for (const std::string& list : node.gather(fmt::format("{}", fmt::join(own, ","))))
    visible.push_back(split(list, ','));
  const std::vector<Index> chosen = choose_gpus(visible);
  const GpuInfo& card = survey.cards[chosen[node.rank()]];
  placement.gpu = card;
  placement.nccl_host = environment_variable("NCCL_HOSTID").value_or("");

  std::multiset<std::string> taken;
  for (int rank = 0; rank < node.size(); ++rank) taken.insert(visible[rank][chosen[rank]]);
  const auto sharers = static_cast<Index>(taken.count(card.uuid));
  world.run_or_fail_all([&] {
    if (!card.exclusive || sharers == 1) return;
    bad_input(
        "{} would share GPU {} on node {}, which is in exclusive-process mode. Run one rank per GPU, start MPS "
        "(nvidia-cuda-mps-control -d), or have the mode changed (nvidia-smi -c DEFAULT)",
        counted(sharers, "rank"), card.ordinal, placement.host);
  });
  console.warn_once(world, avoid_hidden_peers(visible, taken));
  console.warn_once(world, point_out_idle_cards(survey, taken, placement));
}

}  // namespace

RankPlacement place_rank(const Group& world, const Group& node, const Settings& settings, Console& console) {
  RankPlacement placement{.host = host_name(), .at_load = resident_at_load()};
  choose_threads(world, node, settings, console, placement);
  if (settings.device.kind != DeviceKind::kCpu) {
    const GpuSurvey survey = survey_usable_gpus();
    if (agree_on_gpus(world, survey, settings.device.kind, console)) take_gpu(world, node, survey, console, placement);
  }
  placement.host_limit = find_host_limit(world, node, settings.memory);
  return placement;
}

}  // namespace lockstep
