#pragma once

#include "device/cpu/cpu_device.hpp"

// Target::run(work) compiles `work` for one vector set, as a function of its own with everything it calls inlined.
// Per-file flags would instead let the linker pick an AVX copy of a shared inline function for the whole program.
namespace lockstep {

struct Baseline {
  static constexpr int kLanes = 4;

  template <class Work>
  [[gnu::flatten, gnu::noinline]] static void run(const Work& work) {
    work();
  }
};

#ifdef __x86_64__
struct Avx2 {
  static constexpr int kLanes = 8;

  template <class Work>
  [[gnu::flatten, gnu::noinline, gnu::target("avx2,fma")]] static void run(const Work& work) {
    work();
  }
};

struct Avx512 {
  static constexpr int kLanes = 16;

  template <class Work>
  [[gnu::flatten, gnu::noinline, gnu::target("avx2,fma,avx512f,avx512vl,avx512bw,avx512dq")]] static void run(
      const Work& work) {
    work();
  }
};
#else
using Avx2 = Baseline;
using Avx512 = Baseline;
#endif

template <class Visitor>
void visit_target(VectorSet set, const Visitor& visitor) {
  if (set == VectorSet::kAvx512) {
    visitor(Avx512{});
  } else if (set == VectorSet::kAvx2) {
    visitor(Avx2{});
  } else {
    visitor(Baseline{});
  }
}

}  // namespace lockstep
