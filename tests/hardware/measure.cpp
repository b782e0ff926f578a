// Measures, on the first visible card, the figures that the GPU path's design leans on. Prints "name value" lines.
#include <fmt/format.h>

#include <algorithm>
#include <cstdio>

#include "core/stopwatch.hpp"
#include "device/cuda/loader.hpp"
#include "device/rank_memory.hpp"
#include "plan/planner.hpp"
#include "runtime/path_trials.hpp"

namespace lockstep {
namespace {

// The median of several batches, after one that warms up.
template <class Work>
double microseconds_each(Gpu& gpu, Index repeats, const Work& work) {
  std::array<double, 8> batches{};
  for (double& microseconds : batches) {
    const Stopwatch clock;
    for (Index i = 0; i < repeats; ++i) work();
    gpu.synchronize();
    microseconds = 1e6 * clock.seconds() / static_cast<double>(repeats);
  }
  std::sort(batches.begin() + 1, batches.end());
  return batches[batches.size() / 2];
}

void time_launches(Gpu& gpu, DeviceSpan<float> values) {
  constexpr Index kNodes = 100;
  const auto launch = [&] { gpu.launch(Fill{values.subspan(0, 1), 0}); };
  fmt::print("kernel_launch_us {:.3f}\n", microseconds_each(gpu, 1000, launch));
  const DeviceResource graph = gpu.capture([&] {
    for (Index node = 0; node < kNodes; ++node) launch();
  });
  fmt::print("empty_graph_node_us {:.3f}\n", microseconds_each(gpu, 20, [&] { gpu.launch_graph(graph); }) / kNodes);
}

// An acting step without its network: observations go up, a kernel runs, actions come down and the host waits.
void time_round_trips(Gpu& gpu, std::span<float> host, DeviceSpan<float> values) {
  const auto queue = [&] {
    gpu.upload(values, host);
    gpu.launch(Fill{values, 1});
    gpu.download(host, values);
  };
  fmt::print("step_round_trip_us {:.3f}\n", microseconds_each(gpu, 200, [&] {
               queue();
               gpu.synchronize();
             }));
  if (const std::string failure = gpu.pinning_failure(); !failure.empty()) fail("{}", failure);
  const DeviceResource graph = gpu.capture(queue);
  fmt::print("graphed_step_round_trip_us {:.3f}\n", microseconds_each(gpu, 200, [&] {
               gpu.launch_graph(graph);
               gpu.synchronize();
             }));
}

// A layer of configs/r2d2/hanabi_sad.yaml on one of 8 ranks: 8 games of 80 turns, with two players each.
void size_lstm_spaces(Gpu& gpu, DeviceSpan<std::byte> anywhere) {
  constexpr Index kWidth = 512;
  constexpr Index kSequences = 16;
  constexpr Index kLength = 80;
  Graph graph;
  graph.add({"lstm", LayerKind::kLstm, {graph.add({.name = "input", .width = kWidth})}, kWidth});
  const WorkspaceLimits limits{kSequences * kLength};
  const LstmSpaces needed = largest_lstm_spaces(gpu, {{graph}, limits, 1, true, kLength, kSequences}, anywhere, true);
  fmt::print("lstm_workspace_bytes {}\n", needed.workspace);
  fmt::print("lstm_workspace_estimate_bytes {}\n", estimate_workspace(graph, limits.rows));
  fmt::print("lstm_reserve_bytes {}\n", needed.reserve);
  fmt::print("lstm_reserve_estimate_bytes {}\n", limits.kept_floats(kWidth) * Bytes{sizeof(float)});
}

void measure() {
  constexpr Index kFloats = 32;
  const GpuSurvey survey = survey_usable_gpus();
  if (survey.cards.empty()) fail("there is no GPU to measure: {}", survey.why_none);
  const std::unique_ptr<Gpu> gpu =
      load_gpu_module().open({survey.cards.front().ordinal, 30, survey.cards.front().name});
  std::span<float> host;
  DeviceSpan<float> values;
  const auto memory = RankMemory::make(*gpu, [&](const MemoryScope& scope) {
    host = scope.pinned<float>("values", {kFloats});
    values = scope.device<float>("values", {kFloats});
  });
  time_launches(*gpu, values);
  size_lstm_spaces(*gpu, values.as<std::byte>());
  time_round_trips(*gpu, host, values);
}

}  // namespace
}  // namespace lockstep

int main() try {
  lockstep::measure();
  return 0;
} catch (const std::exception& error) {
  static_cast<void>(std::fprintf(stderr, "%s\n", error.what()));
  return 1;
}
