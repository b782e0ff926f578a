#pragma once

#include "export/tensor_file.hpp"

namespace lockstep {

TensorFile open_npz(const Path& path);
void write_npz(const Path& path, const std::vector<NamedTensor>& tensors);

}  // namespace lockstep
