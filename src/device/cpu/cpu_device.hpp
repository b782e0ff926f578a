#pragma once

#include <memory>
#include <string_view>

#include "device/device.hpp"

namespace lockstep {

enum class VectorSet { kBaseline, kAvx2, kAvx512 };

// The widest that this processor has: clusters build on one CPU and run on another.
VectorSet widest_vector_set();
std::string_view vector_set_name(VectorSet set);

// Runs all work at once, large launches on up to `threads` threads. Its memory is host memory.
std::unique_ptr<Device> make_cpu_device(VectorSet set = widest_vector_set(), Index threads = 1);

}  // namespace lockstep
