#pragma once

#include <cstring>

#include "kernels/kernel.hpp"

namespace lockstep {

// Runs a functor's form for CUDA blocks, last block first and with NaNs in the shared memory. False if a GPU would run
// the functor itself for this shape.
template <HasBlockKernel Functor>
bool run_blocks_on_host(const Functor& functor) {
  const Index blocks = BlockKernel<Functor>::blocks(functor);
  for (Index block = blocks - 1; block >= 0 && !is_skipped(functor); --block) {
    typename BlockKernel<Functor>::Shared shared;
    std::memset(&shared, 0xFF, sizeof shared);
    BlockKernel<Functor>::run(functor, block, shared);
  }
  return blocks > 0;
}

}  // namespace lockstep
