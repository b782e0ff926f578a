#include "device/captured_graph.hpp"

#include <algorithm>
#include <string_view>
#include <utility>

namespace lockstep {

namespace {

constexpr Bytes kBlockBytes = 256 * kKiB;
constexpr std::byte kGarbage{0xFF};  // NaN as a float

template <class Visit>
void for_blocks(const std::vector<DeviceSpan<std::byte>>& arrays, const Visit& visit) {
  for (const DeviceSpan<std::byte> array : arrays) {
    for (Bytes offset = 0; offset < array.size(); offset += kBlockBytes) visit(array.subspan(offset, kBlockBytes));
  }
}

// A digest of what `run` leaves in the results.
std::size_t outcome_of(Device& device, const GraphCapturer::Trial& trial, const std::function<void()>& run) {
  std::vector<std::byte> block(kBlockBytes, kGarbage);
  for_blocks(trial.results,
             [&](DeviceSpan<std::byte> part) { device.upload(part, std::span(block).first(part.size())); });
  device.synchronize();
  std::ranges::fill(trial.host_results, kGarbage);
  trial.prepare();
  run();
  device.synchronize();

  std::size_t digest = 0;
  const auto absorb = [&](std::span<const std::byte> bytes) {
    digest = digest * 31 + std::hash<std::string_view>()({reinterpret_cast<const char*>(bytes.data()), bytes.size()});
  };
  absorb(trial.host_results);
  for_blocks(trial.results, [&](DeviceSpan<std::byte> part) {
    device.download(std::span(block).first(part.size()), part);
    device.synchronize();
    absorb(std::span(block).first(part.size()));
  });
  return digest;
}

}  // namespace

void GraphCapturer::warm_up(Device& device, CapturedGraph& captured, const Trial& trial) {
  if (!enabled_ || (!pinned_copies_ && !trial.host_results.empty())) {
    trial.prepare();
    trial.work();
    device.synchronize();
    return;
  }
  // First, since libraries load kernels and choose algorithms at first use, which they cannot do during a capture.
  const std::size_t wanted = outcome_of(device, trial, trial.work);
  std::string problem;
  DeviceResource graph;  // out here, since a GPU takes a release during an exception for the end of the job
  try {
    graph = device.capture(trial.work);
    if (outcome_of(device, trial, [&] { device.launch_graph(graph); }) == wanted) {
      captured.graph_ = graph;
      captured_.push_back(&captured);
      return;
    }
    problem = fmt::format("the CUDA graph of {} gives other results than the same work launched singly", trial.name);
  } catch (const Error& error) {
    problem = fmt::format("{} cannot be made a CUDA graph: {}", trial.name, error.what());
  }
  if (problem_.empty()) problem_ = problem;
  // What follows needs valid results, and a GPU that the attempt has broken shows it here.
  outcome_of(device, trial, trial.work);
}

void GraphCapturer::discard() {
  for (CapturedGraph* captured : std::exchange(captured_, {})) captured->graph_.reset();
}

}  // namespace lockstep
