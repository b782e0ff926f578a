#include "device/cpu/cores.hpp"

#include <dlfcn.h>

#include <array>
#include <csignal>

#include "core/error.hpp"

namespace lockstep {

namespace {

// A stack for this thread's signal handlers, unless it has one. For a deep product oneDNN's sgemm points the stack
// pointer at the start of a block on the heap, where a handler's frame would overwrite whatever lies before.
class SignalStack {
 public:
  SignalStack() {
    stack_t present{};
    const stack_t own{.ss_sp = memory_.get(), .ss_flags = 0, .ss_size = sizeof *memory_};
    installed_ = sigaltstack(nullptr, &present) == 0 && (present.ss_flags & SS_DISABLE) != 0;
    if (installed_ && sigaltstack(&own, nullptr) != 0) fail("cannot set a stack for signals: {}", errno_text());
  }
  ~SignalStack() {
    const stack_t none{.ss_sp = nullptr, .ss_flags = SS_DISABLE, .ss_size = 0};
    if (installed_) static_cast<void>(sigaltstack(&none, nullptr));  // fails only inside a handler
  }
  SignalStack(const SignalStack&) = delete;
  SignalStack& operator=(const SignalStack&) = delete;

 private:
  using Memory = std::array<std::byte, 64 * kKiB>;

  std::unique_ptr<Memory> memory_ = std::make_unique<Memory>();
  bool installed_ = false;
};

// oneDNN takes an aligned block from the heap for every product, and glibc trims small chunks off its ends. While a
// thread's cache of small chunks has room it keeps them, and the freed block between them is then too short to be taken
// again. That wastes tens of megabytes a thread. A full cache lets the small chunks merge back.
struct FullChunkCache {
  FullChunkCache() {
    constexpr std::size_t kLargestCached = 1032;
    constexpr std::size_t kSizeStep = 16;
    for (std::size_t size = 24; size <= kLargestCached; size += kSizeStep) {
      std::array<void* volatile, 16> chunks{};  // more than it holds of one size
      for (void* volatile& chunk : chunks) chunk = ::operator new(size);
      for (void* chunk : chunks) ::operator delete(chunk);
    }
  }
};

}  // namespace

#ifdef __x86_64__
NoSubnormals::NoSubnormals() : earlier_mode_(__builtin_ia32_stmxcsr()) {
  constexpr unsigned kFlushResultsAndInputs = 0x8040;
  __builtin_ia32_ldmxcsr(earlier_mode_ | kFlushResultsAndInputs);
}

NoSubnormals::~NoSubnormals() { __builtin_ia32_ldmxcsr(earlier_mode_); }
#else
NoSubnormals::NoSubnormals() = default;
NoSubnormals::~NoSubnormals() = default;
#endif

void prepare_for_onednn() {
  thread_local const SignalStack signal_stack;
  thread_local const FullChunkCache chunk_cache;

  // Left alone, oneDNN starts a thread per core in every rank, and its rounding follows their number. The call is
  // looked up so as to reach whichever OpenMP runtime oneDNN was built with, if any.
  static auto* const set_threads = reinterpret_cast<void (*)(int)>(dlsym(RTLD_DEFAULT, "omp_set_num_threads"));
  if (set_threads != nullptr) set_threads(1);
}

}  // namespace lockstep
