#pragma once

#include "train/components.hpp"

// Start-up trials of the GPU paths that span a job's components. Each returns why its path cannot be used, or nothing.
namespace lockstep {

// Steps a few slots on the device and on the host with the same actions. For a simulator in another process, sends
// known bytes through the memory that they share.
std::string try_device_environment(Device& device, const EnvSpec& env_spec, const EnvResources& resources);
// Runs the policy and the learner's gradient by the fused kernels and layer by layer, which may be `rounded` to fewer
// bits. It overwrites device memory.
std::string try_fused_mlp(Device& device, TrainedGroup& group, bool rounded);

}  // namespace lockstep
