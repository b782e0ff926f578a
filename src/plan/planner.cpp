#include "plan/planner.hpp"

#include <algorithm>
#include <bit>
#include <limits>
#include <map>

#include "device/cpu/convolutions.hpp"
#include "device/cpu/gemm.hpp"
#include "device/cpu/rounded_gemm.hpp"
#include "device/cpu/sparse_gemm.hpp"
#include "device/cpu/sparse_rows.hpp"
#include "device/gpu.hpp"
#include "memory/reserves.hpp"

namespace lockstep {
namespace {

constexpr Bytes kMaxWorkspace = 256 * kMiB;
// A CPU gains nothing from more, so a job that has to split does not fill the node to its limit.
constexpr Index kMaxUsefulRowsOnCpu = 1024;

Index minibatch_rows(const Settings& settings, const Machine& machine) {
  return settings.algorithm->minibatch_rows(divide_up(settings.slots, machine.ranks()));
}

// Of several groups, the one with the widest layer.
Graph graph_of(const Settings& settings) {
  const auto widest = [](const PolicyDescription& policy) {
    return std::ranges::max(policy.graph.layers(), {}, &LayerSpec::size).size();
  };
  return std::ranges::max(settings.describe_policies(), {}, widest).graph;
}

// Keeps sample counts exact in floats, and arrays within the 32-bit sizes of cuBLAS and cuDNN.
Index max_rows(const Graph& graph) {
  const Index widest = std::ranges::max(graph.layers(), {}, &LayerSpec::size).size();
  return std::clamp<Index>(std::numeric_limits<std::int32_t>::max() / widest, 1, Index{1} << 22);
}

// How many rows of a small network a CPU takes at once, so that their activations stay in its second-level cache.
Index cached_rows(const Graph& graph, Index whole) {
  constexpr Index kCachedFloats = 131'072;
  constexpr Index kMinEfficientRows = 256;
  Index floats = 0;
  for (const LayerSpec& layer : graph.layers()) floats += layer.size();
  const auto rows = static_cast<Index>(std::bit_floor(static_cast<std::uint64_t>(kCachedFloats / floats)));
  return graph.state_width() == 0 && rows >= kMinEfficientRows && whole > 2 * rows ? rows : whole;
}

KeptCheckpoints kept_checkpoints(const Settings& settings) {
  const Index every = settings.checkpoint.every_steps;
  const Index evaluations = settings.eval.enabled() ? settings.total_steps / settings.eval.every_steps : 0;
  const Index saves = (every > 0 ? settings.total_steps / every : 0) + evaluations + 1;
  const Index maximum = settings.checkpoint.keep + (settings.eval.enabled() ? 2 : 1);
  const Index count = settings.checkpoint.every_seconds ? maximum : std::min(saves, maximum);
  const ReplaySaving saving = settings.algorithm->replay_saving();
  if (saving == ReplaySaving::kNone) return {count, 0};
  // The newest is whole before the one before it goes.
  return {count, saving == ReplaySaving::kAll ? count : std::min<Index>(count, 2)};
}

bool may_move_replay_to_host(const Settings& settings, const Plan& plan) {
  // A plan that ran out of addresses has no paths.
  const bool is_on_device = plan.gpu_paths ? plan.gpu_paths->device_replay == true : plan.machine.uses_gpus();
  return is_on_device && keys_for_device_replay(settings).empty();
}

constexpr GpuPaths kHostReplay{.device_replay = false};

// Once, for all of a rank's networks.
void reserve_bf16_code(MemoryNeeds& needs) {
  const std::string name = "oneDNN's code for bf16";
  if (std::ranges::count(needs.layout.outside(), name, &OutsideMemory::name) == 0)
    MemoryScope(needs.layout).outside(name, reserve::kBf16Code);
}

}  // namespace

// Environments on the device leave their steps there.
std::vector<std::string> keys_for_device_replay(const Settings& settings) {
  std::vector<std::string> keys;
  for (const GpuPath& path : {kReplayPath, kEnvPath}) {
    if (settings.resolved.find(path.config_key()) == path.fast) keys.push_back(path.config_key());
  }
  return keys;
}

// Enough to unfold every patch of the largest convolution, which is what the largest of cuDNN's usual algorithms needs,
// or to hold an LSTM's gates twice beside its inputs and weights.
Bytes estimate_workspace(const Graph& graph, Index rows) {
  double maximum = WorkspaceLimits::kMinWorkspace;
  for (Index layer = 0; layer < graph.size(); ++layer) {
    if (graph[layer].kind == LayerKind::kLstm) {
      const Index width = graph[layer].width;
      const Index inputs = graph.input_of(layer).width;
      const Index floats = rows * (width * LstmCall::kKeptFloats + inputs) + 4 * width * (inputs + width + 2);
      maximum = std::max(maximum, static_cast<double>(floats) * sizeof(float));
    }
    if (!graph[layer].has_spatial_kernel()) continue;
    const ConvolutionShape shape = graph.convolution(layer);
    maximum = std::max(maximum, static_cast<double>(rows * shape.output_positions()) *
                                    static_cast<double>(shape.filter_size()) * sizeof(float));
  }
  return static_cast<Bytes>(std::bit_ceil(static_cast<std::uint64_t>(std::min<double>(maximum, kMaxWorkspace))));
}

void add_gpu_needs(MemoryNeeds& needs, const GpuPaths& paths) {
  needs.gemm_workspace = Gpu::kGemmWorkspace;
  needs.gpu_paths = paths;
}

void add_cpu_needs(MemoryNeeds& needs, const Network& network, bool acts_in_halves, Index max_sequences) {
  const Graph& graph = network.graph();
  const Index step_rows = std::min(max_sequences, network.max_rows());
  for (Index layer = 0; layer < graph.size(); ++layer) {
    const LayerSpec& spec = graph[layer];
    if (network.operands().is_rounded(layer)) reserve_bf16_code(needs);
    if (spec.has_spatial_kernel()) {
      const Index copies = acts_in_halves ? 7 : 5;  // one for each pass and batch size
      const Bytes filters = network.layout().weight(layer).size() * Bytes{sizeof(float)};
      const Index chunks = CpuConvolutions::chunks(graph.convolution(layer), network.max_rows());
      needs.convolution_chunks = std::max(needs.convolution_chunks, chunks);
      needs.filter_bytes += copies * filters;
      needs.filter_gradient_bytes = std::max(needs.filter_gradient_bytes, chunks * filters);
    } else if (spec.is_gemm() || spec.kind == LayerKind::kLstm) {
      const Index rows = network.max_rows() * spec.positions();
      const Index outputs = spec.kind == LayerKind::kLstm ? 4 * spec.width : spec.width;
      const Index inputs = graph.input_of(layer).width;
      if (spec.kind == LayerKind::kLstm && GemmMethod(step_rows, spec.width, outputs).by_onednn)
        needs.ragged_gemm_bytes = std::max(needs.ragged_gemm_bytes, 3 * outputs * spec.width * Bytes{sizeof(float)});
      const auto add_product = [&](Index height, Index width, Index depth, bool is_forward, Index left) {
        const GemmMethod method(height, width, depth, is_forward);
        const bool rounded = network.operands().is_rounded(layer);
        const bool is_sparse = spec.is_gemm() && graph.is_rectified(left) && skips_zeros(widest_vector_set()) &&
                               suits_sparse(height, width, depth, is_forward);
        if (!rounded && (is_sparse || !method.by_onednn)) return;
        needs.gemm_chunks =
            std::max(needs.gemm_chunks, rounded ? RoundedGemms::chunks(height, width, depth) : method.chunks);
        needs.gemm_weight_bytes = std::max(needs.gemm_weight_bytes, outputs * inputs * Bytes{sizeof(float)});
      };
      add_product(rows, outputs, inputs, true, spec.inputs.front());
      add_product(rows, inputs, outputs, false, layer);
      add_product(outputs, inputs, rows, false, layer);
    }
  }
}

Plan Planner::with_limits(const Settings& settings, const Machine& machine, WorkspaceLimits limits) const {
  const NetworkSettings& network = settings.algorithm->network();
  if (!machine.uses_gpus() || (network.filters.empty() && network.lstm.empty())) limits.convolution_workspace = 0;
  // Ranks differ only in their slot count and in being the first.
  std::map<std::pair<Index, bool>, MemoryNeeds> known_needs;
  const auto needs_of = [&](Index rank) -> const MemoryNeeds& {
    const auto [known, is_new] =
        known_needs.try_emplace({share_of(settings.slots, rank, machine.ranks()).count, rank == 0});
    if (is_new) known->second = declare_rank_(settings, machine, {rank, machine.ranks(), limits, machine.uses_gpus()});
    return known->second;
  };
  Plan plan;
  try {
    plan = make_plan(machine, settings.memory, needs_of, kept_checkpoints(settings));
  } catch (const Error& error) {
    if (error.code() != ExitCode::kDoesNotFit) throw;
    plan.machine = machine;
    plan.shortfalls = {{Shortfall::Kind::kAddresses, error.what()}};
  }
  plan.minibatch_rows = minibatch_rows(settings, machine);
  plan.micro_batch_rows = std::min(std::max(limits.rows, settings.algorithm->min_rows()), plan.minibatch_rows);
  plan.convolution_workspace = limits.convolution_workspace;
  plan.lstm_workspace = limits.lstm.workspace;
  plan.lstm_reserve = limits.lstm.reserve;
  return plan;
}

bool Planner::fits_with(const Settings& settings, const Machine& machine, Index rows) const {
  const Plan plan = with_limits(settings, machine, {rows});
  return plan.fits() || (may_move_replay_to_host(settings, plan) &&
                         with_limits(settings, machine, {.rows = rows, .paths = kHostReplay}).fits());
}

bool Planner::may_use_onednn(const Settings& settings, const Machine& machine) const {
  const Index rows = settings.micro_batch_rows.value_or(kMaxUsefulRowsOnCpu);
  const Plan plan = with_limits(settings, machine, {rows});
  return plan.uses_onednn || (!plan.fits() && !fits_with(settings, machine, rows));
}

Plan Planner::fit(const Settings& settings, const Machine& machine, WorkspaceLimits earlier) const {
  Plan first = fit_limits(settings, machine, earlier, {});
  if (!may_move_replay_to_host(settings, first)) return first;
  Plan on_host = fit_limits(settings, machine, earlier, kHostReplay);
  const bool gains = on_host.fits() && (on_host.micro_batch_rows > first.micro_batch_rows ||
                                        on_host.convolution_workspace > first.convolution_workspace);
  return first.fits() && !gains ? first : on_host;
}

Plan Planner::fit_limits(const Settings& settings, const Machine& machine, WorkspaceLimits earlier,
                         const GpuPaths& paths) const {
  const auto with = [&](Index rows) { return with_limits(settings, machine, {.rows = rows, .paths = paths}); };
  Plan smallest = with(settings.micro_batch_rows.value_or(1));
  if (!smallest.fits()) return smallest;

  const Graph graph = graph_of(settings);
  const Index whole = minibatch_rows(settings, machine);
  const Index usual = machine.uses_gpus() ? whole : cached_rows(graph, whole);
  Index too_many =
      std::min({whole, max_rows(graph), settings.micro_batch_rows.value_or(earlier.rows > 0 ? earlier.rows : usual)});
  Bytes workspace = earlier.convolution_workspace > 0
                        ? std::clamp(earlier.convolution_workspace, WorkspaceLimits::kMinWorkspace, kMaxWorkspace)
                        : estimate_workspace(graph, too_many);
  for (; workspace >= WorkspaceLimits::kMinWorkspace; workspace /= 2) {
    Plan plan = with_limits(settings, machine, {too_many, workspace, {}, paths});
    plan.has_usual_rows = too_many == usual && !settings.micro_batch_rows;
    if (plan.fits()) return plan;
  }

  if (!machine.uses_gpus()) too_many = std::min(too_many, kMaxUsefulRowsOnCpu + 1);
  Index fitting = 1;
  while (too_many - fitting > 1) {
    const Index middle = (fitting + too_many) / 2;
    (with(middle).fits() ? fitting : too_many) = middle;
  }
  return with(divide_up(whole, divide_up(whole, fitting)));  // as many micro-batches, of even size
}

}  // namespace lockstep
