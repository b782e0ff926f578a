#include "train/hardware.hpp"

#include <algorithm>

#include "core/units.hpp"
#include "device/cpu/cpu_device.hpp"
#include "device/cpu/products.hpp"
#include "device/cuda/loader.hpp"
#include "memory/budgets.hpp"
#include "ranks/placement.hpp"
#include "train/seating.hpp"
#include "train/self_check.hpp"

namespace lockstep {
namespace {

Group split_by_text(const Group& group, const std::string& text) {
  const std::vector<std::string> texts = group.gather(text);
  return group.split(static_cast<int>(std::ranges::find(texts, text) - texts.begin()));
}

// Memory that another program has given back can make a difference too small to be true.
Bytes growth(std::optional<Bytes> before, std::optional<Bytes> after, Bytes least = 0) {
  return before && after && *after - *before >= least ? *after - *before : LibraryMemory::kUnmeasured;
}

}  // namespace

Hardware::Hardware(const Group& world, const Settings& settings, Console& console)
    : world_(world),
      node_(world.split_by_node()),
      settings_(settings),
      console_(console),
      seat_(take_seat(world, node_, settings, console)) {
  if (!seat_.gpu.uuid.empty()) {
    seat_.libraries.context.estimate = settings.gpu_context_bytes;
    meter_.emplace(seat_.gpu);
    sharers_ = split_by_text(node_, seat_.gpu.uuid);
    team_ = split_by_text(node_, seat_.gpu.bus + " " + seat_.nccl_host);
    world_.together([&] {
      if (seat_.gpu.free_is_known || !sharers_.is_first()) return;
      open_gpu();
      seat_.gpu.free_bytes = meter_->find_free_bytes(*gpu_, settings.gpu_context_bytes);
    });
    sharers_.broadcast(std::span(&seat_.gpu.free_bytes, 1));
    if (!seat_.gpu.free_is_known) meter_->set_free_bytes(seat_.gpu.free_bytes);
  }
  machine_ = gather_machine(world_, node_, seat_);
}

void Hardware::measure_onednn() {
  world_.together([&] { seat_.onednn_code = measure_onednn_code(); });
  machine_ = gather_machine(world_, node_, seat_);
}

void Hardware::open_gpu() {
  const std::string driver = gpu_driver_version();
  const std::string card = fmt::format("{}, sm_{}, driver {}", describe_gpu(seat_), seat_.gpu.architecture,
                                       driver.empty() ? "unknown" : driver);
  try {
    gpu_ = load_gpu_module().open({seat_.gpu.ordinal, settings_.stall_timeout_seconds, card});
  } catch (const Error& error) {
    throw Error(error.code(),
                fmt::format("cannot open {}: {}. {}", describe_gpu(seat_), error.what(),
                            seat_.gpu.exclusive ? "It is in exclusive-process mode; wait for the process that holds it"
                                                : "See what nvidia-smi says of it, or set device.kind=cpu"));
  }
}

std::optional<Bytes> Hardware::gpu_bytes() {
  gpu_->synchronize();
  return seat_.libraries.per_process ? meter_.value().process_bytes() : meter_.value().card_bytes(*gpu_);
}

void Hardware::start_libraries(const std::vector<Graph>& graphs, const GpuPaths& paths) {
  constexpr Bytes kMinContext = 32 * kMiB;
  if (!gpu_) open_gpu();
  if (paths.pinned_copies != true) gpu_->stop_pinning();
  GpuLibraryMemory& libraries = seat_.libraries;
  libraries.per_process = meter_.value().process_bytes().has_value();
  const std::optional<Bytes> with_context = gpu_bytes();
  check_against_cpu(*gpu_, graphs.front(), describe_gpu(seat_));
  const std::optional<Bytes> with_cublas = gpu_bytes();
  const bool ran_cudnn = paths.uses_cudnn() && load_cudnn(*gpu_, graphs, paths);

  // Without NVML the context shows only on a card that is otherwise nearly empty.
  const bool shows_context = seat_.gpu.free_is_known || seat_.gpu.free_bytes == seat_.gpu.total_bytes;
  if (shows_context) libraries.context.measured = growth(0, with_context, kMinContext);
  if (with_context) libraries.cublas.measured = growth(*with_context + Gpu::kProductWorkspace, with_cublas);
  if (ran_cudnn) libraries.cudnn.measured = growth(with_cublas, gpu_bytes());
}

void Hardware::open(const std::vector<Graph>& graphs, const GpuPaths& paths, const std::function<void()>& require_fit) {
  world_.together([&] {
    if (!machine_.uses_gpus() || settings_.acts_on_cpu)
      cpu_ = make_cpu_device(widest_vector_set(), seat_.network_threads);
    if (machine_.uses_gpus() && sharers_.is_first()) start_libraries(graphs, paths);
  });
  if (!machine_.uses_gpus()) return;
  sharers_.broadcast(std::span(&seat_.libraries, 1));
  machine_ = gather_machine(world_, node_, seat_);
  require_fit();

  const GpuLibraryMemory of_first = seat_.libraries;
  world_.together([&] {
    if (!sharers_.is_first()) start_libraries(graphs, paths);
  });
  // The others start at the same time, so the card's free memory says nothing of any one of them.
  if (!seat_.libraries.per_process) seat_.libraries = of_first;
  machine_ = gather_machine(world_, node_, seat_);
  path_choice_.emplace(world_, console_, *gpu_, paths);
}

void Hardware::connect(const std::vector<Index>& lengths) {
  if (gpu_) {
    std::optional<Bytes> before;
    world_.together([&] { before = gpu_bytes(); });
    reducer_ = make_gpu_reducer(world_, team_, *gpu_, std::ranges::max(lengths));
    for (const Index length : lengths) check_sum(runtime(), length);
    measure_nccl(before);
    count_unexplained_use();
  } else {
    reducer_ = make_mpi_reducer(world_);
  }
  seat_.measured_host = ResidentMeter().read().anonymous;
  machine_ = gather_machine(world_, node_, seat_);
}

void Hardware::measure_nccl(std::optional<Bytes> before) {
  const bool joins = team_.is_first() && team_.size() < world_.size();
  std::array members_on_card = {joins ? 1.0 : 0.0};
  sharers_.sum(members_on_card);  // after which all of them have freed what the trial sum took
  world_.together([&] {
    const Bytes grown = joins ? growth(before, gpu_bytes()) : LibraryMemory::kUnmeasured;
    const bool own = seat_.libraries.per_process || grown < 0;
    seat_.libraries.nccl.measured = own ? grown : grown / static_cast<Bytes>(members_on_card[0]);
  });
}

// Whoever holds it, it is not free, so automatic budgets do without it. It is never laid on a rank.
void Hardware::count_unexplained_use() {
  const GpuLibraryMemory& libraries = seat_.libraries;
  Bytes explained = Gpu::kProductWorkspace + libraries.planned(libraries.context) + libraries.planned(libraries.cublas);
  if (path_choice_.value().paths().uses_cudnn()) explained += libraries.planned(libraries.cudnn);
  if (team_.is_first() && team_.size() < world_.size()) explained += libraries.planned(libraries.nccl);
  Bytes unexplained = (device_use(explained).bytes - explained) * sharers_.size();
  if (libraries.per_process) unexplained = 0;
  sharers_.broadcast(std::span(&unexplained, 1));
  if (unexplained > 0 && settings_.memory.fractions.values.empty()) seat_.gpu.free_bytes -= unexplained;
  std::string warning;
  if (unexplained > reserve::kLibraryKernels) {
    warning = fmt::format(
        "{} has {} less free than the job's libraries should have left, and the driver does not say who holds it. If "
        "no other program has grown, raise device.context_size",
        describe_gpu(seat_), format_bytes(unexplained));
  }
  console_.warn_once(world_, warning);
}

void Hardware::disconnect() {
  if (gpu_) gpu_->leave_collective();
}

void Hardware::report_fallback() {
  if (!gpu_ || reported_fallback_ || !path_choice_.value().paths().uses_cudnn()) return;
  for (const std::string& fallback : world_.gather(gpu_->take_fallback())) {
    if (fallback.empty() || std::exchange(reported_fallback_, true)) continue;
    console_.warn(fallback + ". Batches of such shapes take the plain path, here and after a resume");
  }
}

DeviceUse Hardware::device_use(Bytes expected) {
  if (!gpu_) return {};
  gpu_->synchronize();
  std::array expected_of_all = {static_cast<double>(expected)};
  sharers_.sum(expected_of_all);
  if (const auto counted = meter_.value().process_bytes()) return {*counted, true};
  const auto planned_of_all = static_cast<Bytes>(expected_of_all[0]);
  const Bytes used_by_all = meter_.value().card_bytes(*gpu_).value_or(planned_of_all);
  return {std::max<Bytes>(expected + (used_by_all - planned_of_all) / sharers_.size(), 0), false};
}

}  // namespace lockstep
