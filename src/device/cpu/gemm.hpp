#pragma once

#include <string>

#include "device/cpu/cores.hpp"
#include "device/cpu/cpu_device.hpp"

namespace lockstep {

// How a product is worked out, which follows from its shape alone.
struct GemmMethod {
  // A forward product has both operands lie along the depth.
  GemmMethod(Index rows, Index columns, Index depth, bool is_forward = false);

  bool by_onednn;
  Index chunks;  // along the longer side of the output
};

// Returns whether it has dealt with the bias and the activation too.
bool run_gemm(const Gemm& gemm, VectorSet set, Cores& cores);

// Has oneDNN generate its code for matrix products, and returns the memory that this took when it was first done.
Bytes measure_onednn_code();

std::string onednn_version();

}  // namespace lockstep
