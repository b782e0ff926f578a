#pragma once

#include "checkpoint/policy_file.hpp"
#include "distributed/group.hpp"
#include "nn/policy.hpp"

namespace lockstep {

// The checkpoint that network.init_from names. One rank reads it, through buffers that are in the plan.
class InitialPolicy {
 public:
  // Throws unless it has the network of `description`. `staging` has Hdf5File::kBlockBytes.
  InitialPolicy(const Path& checkpoint, const PolicyDescription& description, const ParameterLayout& layout,
                std::span<std::byte> staging);

  // `prefix` is TrainState's. Only a whole checkpoint has networks other than the policy's.
  bool has_network(const std::string& prefix) const;
  void read(const std::string& prefix, const Tensor& tensor, std::span<float> values) const;
  // One of the observation normaliser's "count", "mean" and "variance".
  void read_moment(const char* name, std::span<double> values) const;

 private:
  void require_same_tensors(const ParameterLayout& layout) const;
  void require_same_layers(const PolicyDescription& description) const;
  void require_shape(const std::string& name, const Shape& shape, const char* advice) const;
  [[noreturn]] void refuse(const std::string& problem, const std::string& advice) const;

  PolicyFile file_;
  std::span<std::byte> staging_;
};

// Gives every rank's unused normaliser the moments that the first rank reads from `source`, which is null elsewhere.
void adopt_moments(RunningMoments& moments, const Group& world, const InitialPolicy* source);

}  // namespace lockstep
