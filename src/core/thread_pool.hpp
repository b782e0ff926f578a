#pragma once

#include <atomic>
#include <cstdint>
#include <exception>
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
  void for_parts(Range items, Index grain, const Body& body) {
    run(items, grain, &body, [](const void* erased, Range part) { (*static_cast<const Body*>(erased))(part); });
  }

 private:
  using Call = void (*)(const void*, Range);

  void run(Range items, Index grain, const void* body, Call call);
  void run_part(Index part) noexcept;
  void work(Index part);

  Range items_;
  Index parts_ = 0;
  const void* body_ = nullptr;
  Call call_ = nullptr;
  bool closing_ = false;
  std::atomic<std::uint32_t> round_ = 0;
  std::atomic<std::uint32_t> busy_ = 0;
  std::vector<std::exception_ptr> failures_;
  std::vector<std::thread> workers_;
};

}  // namespace lockstep
