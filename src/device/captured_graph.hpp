#pragma once

#include <functional>
#include <span>
#include <string>
#include <vector>

#include "device/device.hpp"

namespace lockstep {

// Work that is queued again and again with the same arguments. Once captured as a CUDA graph, it costs one launch.
class CapturedGraph {
 public:
  // With more micro-batches a graph would outgrow its reserve, and launches cost little beside the work.
  static constexpr Index kMaxChunks = 4;

  bool is_captured() const { return graph_ != nullptr; }
  void launch(Device& device) const { device.launch_graph(graph_); }
  // The graph if there is one, and otherwise the work that it would stand for.
  template <class Work>
  void run(Device& device, const Work& work) const {
    if (is_captured()) {
      launch(device);
    } else {
      work();
    }
  }

 private:
  friend class GraphCapturer;

  DeviceResource graph_;
};

// Captures CUDA graphs at start-up, and keeps one only if it gives the same bits as the work launched singly.
class GraphCapturer {
 public:
  struct Trial {
    std::string name;
    std::function<void()> work;
    // All that the work writes and its callers read. Both runs find garbage there, and then `prepare` is called.
    std::vector<DeviceSpan<std::byte>> results;
    std::span<std::byte> host_results = {};
    std::function<void()> prepare = [] {};
  };

  // A graph can copy only pinned memory, so without that, work that has host_results is not captured.
  explicit GraphCapturer(bool enabled, bool pinned_copies = true) : enabled_(enabled), pinned_copies_(pinned_copies) {}

  bool is_enabled() const { return enabled_; }
  // Runs the work at least once.
  void warm_up(Device& device, CapturedGraph& captured, const Trial& trial);
  // Why a capture first failed; empty if none has.
  const std::string& problem() const { return problem_; }
  Index captured_graphs() const { return std::ssize(captured_); }
  // Drops every graph, so that all work is launched singly.
  void discard();

 private:
  bool enabled_;
  bool pinned_copies_;
  std::vector<CapturedGraph*> captured_;
  std::string problem_;
};

}  // namespace lockstep
