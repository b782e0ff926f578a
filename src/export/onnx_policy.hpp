#pragma once

#include "checkpoint/saved_policy.hpp"
#include "export/onnx_graph.hpp"

namespace lockstep {

// The deterministic policy, from raw observations to actions. docs/reference/exports.md lists its inputs and outputs.
OnnxGraph onnx_policy(const SavedPolicy& policy);

}  // namespace lockstep
