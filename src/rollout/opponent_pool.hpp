#pragma once

#include "env/agent_settings.hpp"
#include "rollout/group_actor.hpp"

namespace lockstep {

// The last few snapshots of a group's policy, on the host, and one of them as an opponent. It changes with each
// iteration, and is the same on every rank.
class OpponentPool {
 public:
  OpponentPool(const Actor& learning, const std::vector<Index>& agents, std::span<const Side> sides,
               const SelfPlaySettings& settings);

  const GroupActor& actor() const { return actor_; }
  void capture(Device& device, GraphCapturer& capturer);
  void warm_up(Device& device);
  // Before an iteration, which starts at this step of the job: takes a snapshot if one is due, and draws the opponent.
  void prepare(Device& device, std::uint64_t seed, Index iteration, Index step);

 private:
  template <class T>
  std::span<T> entry(std::span<T> all, Index number) const {
    const Index each = std::ssize(all) / settings_.pool;
    return all.subspan(number * each, each);
  }

  void sync_to_device(Device& device);

  SelfPlaySettings settings_;
  Policy& learning_;
  Policy policy_;
  GroupActor actor_;
  std::vector<std::span<float>> tensors_;
  std::span<double> moments_;
  Index taken_ = 0;
  Index next_step_ = 0;
};

}  // namespace lockstep
