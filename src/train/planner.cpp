#include "train/planner.hpp"

#include <algorithm>
#include <bit>
#include <limits>
#include <map>

#include "device/cpu/convolutions.hpp"
#include "device/cpu/products.hpp"
#include "train/components.hpp"
#include "train/path_choice.hpp"

namespace lockstep {
namespace {

constexpr Bytes kMostWorkspace = 256 * kMiB;
// A CPU gains nothing from more, so a job that has to split does not fill the node to its limit.
constexpr Index kAmpleRowsOnCpu = 1024;

Index minibatch_rows(const Settings& settings, const Machine& machine) {
  return settings.recipe->minibatch_rows(divide_up(settings.slots, machine.ranks()));
}

Graph graph_of(const Settings& settings) { return settings.recipe->describe_policy(settings.task->spaces()).graph; }

// Keeps sample counts exact in floats, and arrays within the 32-bit sizes of cuBLAS and cuDNN.
Index most_rows(const Graph& graph) {
  const Index widest = std::ranges::max(graph.layers(), {}, &LayerSpec::size).size();
  return std::clamp<Index>(std::numeric_limits<std::int32_t>::max() / widest, 1, Index{1} << 22);
}

// How many rows of a small network a CPU takes at once, so that their activations stay in its second-level cache.
Index cached_rows(const Graph& graph, Index whole) {
  constexpr Index kCachedFloats = 131'072;
  constexpr Index kLeastEfficientRows = 256;
  Index floats = 0;
  for (const LayerSpec& layer : graph.layers()) floats += layer.size();
  const auto rows = static_cast<Index>(std::bit_floor(static_cast<std::uint64_t>(kCachedFloats / floats)));
  return graph.state_width() == 0 && rows >= kLeastEfficientRows && whole > 2 * rows ? rows : whole;
}

KeptCheckpoints kept_checkpoints(const Settings& settings) {
  const Index every = settings.checkpoint_every_steps;
  const Index evaluations = settings.eval.enabled() ? settings.total_steps / settings.eval.every_steps : 0;
  const Index saves = (every > 0 ? settings.total_steps / every : 0) + evaluations + 1;
  const Index most = settings.checkpoints_kept + (settings.eval.enabled() ? 2 : 1);
  const Index count = settings.checkpoint_every_seconds ? most : std::min(saves, most);
  const ReplaySaving saving = settings.recipe->replay_saving();
  if (saving == ReplaySaving::kNone) return {count, 0};
  // The newest is whole before the one before it goes.
  return {count, saving == ReplaySaving::kAll ? count : std::min<Index>(count, 2)};
}

}  // namespace

// Enough to unfold every patch of the largest convolution, which is what the hungriest of cuDNN's usual algorithms do,
// or to hold an LSTM's gates twice beside its inputs and weights.
Bytes ample_workspace(const Graph& graph, Index rows) {
  double most = Room::kLeastWorkspace;
  for (Index layer = 0; layer < graph.size(); ++layer) {
    if (graph[layer].kind == LayerKind::kLstm) {
      const Index width = graph[layer].width;
      const Index inputs = graph.input_of(layer).width;
      const Index floats = rows * (width * Recurrence::kKeptFloats + inputs) + 4 * width * (inputs + width + 2);
      most = std::max(most, static_cast<double>(floats) * sizeof(float));
    }
    if (!graph[layer].slides()) continue;
    const ConvolutionShape shape = graph.convolution(layer);
    most = std::max(most, static_cast<double>(rows * shape.output_positions()) *
                              static_cast<double>(shape.filter_size()) * sizeof(float));
  }
  return static_cast<Bytes>(std::bit_ceil(static_cast<std::uint64_t>(std::min<double>(most, kMostWorkspace))));
}

void add_gpu_demand(Demand& demand, const GpuPaths& paths) {
  demand.product_workspace = Gpu::kProductWorkspace;
  demand.uses_cudnn = paths.uses_cudnn();
  demand.uses_graphs = paths.graphs == true;
}

void add_cpu_demand(Demand& demand, const Network& network) {
  const Graph& graph = network.graph();
  for (Index layer = 0; layer < graph.size(); ++layer) {
    const LayerSpec& spec = graph[layer];
    if (spec.slides()) {
      constexpr Index kCopies = 5;  // one for each pass and batch size
      const Bytes filters = network.layout().weight(layer).size() * Bytes{sizeof(float)};
      const Index pieces = CpuConvolutions::pieces(graph.convolution(layer), network.most_rows());
      demand.convolution_pieces = std::max(demand.convolution_pieces, pieces);
      demand.filter_bytes += kCopies * filters;
      demand.filter_gradient_bytes = std::max(demand.filter_gradient_bytes, pieces * filters);
    } else if (spec.is_product() || spec.kind == LayerKind::kLstm) {
      const Index rows = network.most_rows() * spec.positions();
      const Index outputs = spec.kind == LayerKind::kLstm ? 4 * spec.width : spec.width;
      const Index inputs = graph.input_of(layer).width;
      if (spec.kind == LayerKind::kLstm)
        demand.ragged_product_bytes =
            std::max(demand.ragged_product_bytes, 3 * outputs * spec.width * Bytes{sizeof(float)});
      for (const ProductMethod& method :
           {ProductMethod(rows, outputs, inputs, true), {rows, inputs, outputs}, {outputs, inputs, rows}}) {
        if (!method.by_library) continue;
        demand.product_pieces = std::max(demand.product_pieces, method.pieces);
        demand.product_weight_bytes = std::max(demand.product_weight_bytes, outputs * inputs * Bytes{sizeof(float)});
      }
    }
  }
}

Plan plan_with_room(const Settings& settings, const Machine& machine, Room room) {
  const NetworkSettings& network = settings.recipe->network();
  if (!machine.uses_gpus() || (network.filters.empty() && network.lstm.empty())) room.convolution_workspace = 0;
  std::optional<GpuPaths> paths;
  // Ranks differ only in their slot count and in being the first.
  std::map<std::pair<Index, bool>, Demand> demands;
  const auto demand_of = [&](Index rank) -> const Demand& {
    const auto [known, fresh] = demands.try_emplace({share_of(settings.slots, rank, machine.ranks()).count, rank == 0});
    Demand& demand = known->second;
    if (fresh) {
      const Components parts(Declarations(demand.ledger), settings, {rank, machine.ranks(), room, machine.uses_gpus()});
      demand.gradient_floats = parts.algorithm->gradient_floats();
      if (machine.uses_gpus()) {
        paths = paths_to_try(settings.gpu_paths, parts.graphs(), machine);
        add_gpu_demand(demand, *paths);
        if (parts.policy_on_host) add_cpu_demand(demand, parts.policy_on_host->network());
      } else {
        for (const Network* own : parts.networks()) add_cpu_demand(demand, *own);
      }
    }
    return demand;
  };
  Plan plan;
  try {
    plan = draw_up_plan(machine, settings.memory, demand_of, kept_checkpoints(settings));
  } catch (const Error& error) {
    if (error.code() != ExitCode::kDoesNotFit) throw;
    plan.machine = machine;
    plan.shortfalls = {{Shortfall::Kind::kAddresses, error.what()}};
  }
  plan.minibatch_rows = minibatch_rows(settings, machine);
  plan.micro_batch_rows = std::min(std::max(room.rows, settings.recipe->least_rows()), plan.minibatch_rows);
  plan.convolution_workspace = room.convolution_workspace;
  plan.lstm_workspace = room.lstm.workspace;
  plan.lstm_reserve = room.lstm.reserve;
  plan.gpu_paths = paths;
  return plan;
}

bool may_use_onednn(const Settings& settings, const Machine& machine) {
  const Plan plan = plan_with_room(settings, machine, {settings.micro_batch_rows.value_or(kAmpleRowsOnCpu)});
  return plan.uses_onednn || !plan.fits();
}

Plan plan_training(const Settings& settings, const Machine& machine, Room earlier) {
  const auto with = [&](Index rows) { return plan_with_room(settings, machine, {rows}); };
  Plan least = with(settings.micro_batch_rows.value_or(1));
  if (!least.fits()) return least;

  const Graph graph = graph_of(settings);
  const Index whole = minibatch_rows(settings, machine);
  const Index usual = machine.uses_gpus() ? whole : cached_rows(graph, whole);
  Index too_many =
      std::min({whole, most_rows(graph), settings.micro_batch_rows.value_or(earlier.rows > 0 ? earlier.rows : usual)});
  Bytes workspace = earlier.convolution_workspace > 0
                        ? std::clamp(earlier.convolution_workspace, Room::kLeastWorkspace, kMostWorkspace)
                        : ample_workspace(graph, too_many);
  for (; workspace >= Room::kLeastWorkspace; workspace /= 2) {
    Plan plan = plan_with_room(settings, machine, {too_many, workspace});
    plan.has_usual_rows = too_many == usual && !settings.micro_batch_rows;
    if (plan.fits()) return plan;
  }

  if (!machine.uses_gpus()) too_many = std::min(too_many, kAmpleRowsOnCpu + 1);
  Index fitting = 1;
  while (too_many - fitting > 1) {
    const Index middle = (fitting + too_many) / 2;
    (with(middle).fits() ? fitting : too_many) = middle;
  }
  return with(divide_up(whole, divide_up(whole, fitting)));  // as many pieces, of even size
}

}  // namespace lockstep
