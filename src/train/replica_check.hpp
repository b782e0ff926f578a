#pragma once

#include "algorithms/learner.hpp"

namespace lockstep {

// Checks that the replicated state is finite, and the same bits on every rank.
class ReplicaCheck {
 public:
  // `staging` is pinned.
  ReplicaCheck(const StateList& state, std::span<std::byte> staging)
      : state_(state), staging_(staging), digests_(2 * state.size()) {}

  // Every rank calls it, and throws if it fails.
  void run(const Runtime& runtime);

 private:
  double digest(const StateEntry& entry, Device& device) const;
  [[noreturn]] static void describe_fault(const Group& world, const StateEntry& entry, double own);

  const StateList& state_;
  std::span<std::byte> staging_;
  std::vector<double> digests_;  // of each entry, and negated, so that one maximum gives the least too
};

}  // namespace lockstep
