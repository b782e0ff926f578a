#pragma once

#include <memory>

#include "device/cpu/cores.hpp"
#include "device/gemm.hpp"

namespace lockstep {

// Whether the processor has instructions for bf16. oneDNN can do without them on any with AVX-512, but slower than in
// fp32.
bool cpu_has_bf16();

// oneDNN's products of bf16 operands, summed in fp32. They leave the epilogue undone.
class RoundedGemms {
 public:
  RoundedGemms();
  ~RoundedGemms();

  // Along the longer side of the output.
  static Index chunks(Index rows, Index columns, Index depth);

  void run(const Gemm& gemm, Cores& cores);

 private:
  class Primitives;

  std::unique_ptr<Primitives> primitives_;
};

}  // namespace lockstep
