#pragma once

#include "device/cpu/gemm_view.hpp"

namespace lockstep {

// Whether multiply_sparse() can take a product of this shape, and gains by it if about half of `left` is 0.
bool suits_sparse(Index rows, Index columns, Index depth, bool right_transposed);
void multiply_sparse(const GemmView& view);

}  // namespace lockstep
