#pragma once

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <exception>
#include <limits>
#include <thread>
#include <vector>

#include "core/types.hpp"

namespace lockstep {

// Fork and join over a range, without allocating. The calling thread takes a part too.
class ThreadPool {
 public:
  explicit ThreadPool(Index threads);
  ~ThreadPool();
  ThreadPool(const ThreadPool&) = delete;
  ThreadPool& operator=(const ThreadPool&) = delete;

  // Calls body(Range) on parts of `items` that hold at least `grain` items each, and rethrows what a part threw.
  template <class Body>
  void for_parts(Range items, Index grain, const Body& body, Index max_parts = std::numeric_limits<Index>::max()) {
    run(items, std::min(items.count / grain, max_parts), &body,
        [](const void* erased, Range part) { (*static_cast<const Body*>(erased))(part); });
  }

 private:
  using Call = void (*)(const void*, Range);

  void run(Range items, Index max_parts, const void* body, Call call);
  void run_part(Index part) noexcept;
  void work(Index part);

  Range items_;
  Index parts_ = 0;
  const void* body_ = nullptr;
  Call call_ = nullptr;
  std::atomic<bool> closing_ = false;
  std::atomic<std::uint32_t> round_ = 0;
  std::atomic<std::uint32_t> busy_ = 0;
  // Only threads that have a part are waited for, since the others may have no core to wake on.
  std::vector<std::atomic<bool>> has_part_;
  std::vector<std::exception_ptr> failures_;
  std::vector<std::thread> workers_;
};

}  // namespace lockstep
