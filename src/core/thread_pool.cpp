#include "core/thread_pool.hpp"

#include <algorithm>
#include <utility>

namespace lockstep {

ThreadPool::ThreadPool(Index threads) : failures_(threads) {
  for (Index part = 1; part < threads; ++part) workers_.emplace_back([this, part] { work(part); });
}

ThreadPool::~ThreadPool() {
  closing_ = true;
  ++round_;
  round_.notify_all();
  for (std::thread& worker : workers_) worker.join();
}

void ThreadPool::run(Range items, Index grain, const void* body, Call call) {
  parts_ = std::clamp<Index>(items.count / grain, 1, std::ssize(workers_) + 1);
  if (parts_ == 1) {
    call(body, items);
    return;
  }
  items_ = items;
  body_ = body;
  call_ = call;
  busy_ = static_cast<std::uint32_t>(workers_.size());
  ++round_;
  round_.notify_all();
  run_part(0);
  for (std::uint32_t busy = busy_; busy != 0; busy = busy_) busy_.wait(busy);

  std::exception_ptr first;
  for (std::exception_ptr& failure : failures_) {
    if (!first) first = failure;
    failure = nullptr;
  }
  if (first) std::rethrow_exception(first);
}

void ThreadPool::run_part(Index part) noexcept {
  if (part >= parts_) return;
  const Range share = share_of(items_.count, part, parts_);
  try {
    call_(body_, {items_.first + share.first, share.count});
  } catch (...) {
    failures_[part] = std::current_exception();
  }
}

void ThreadPool::work(Index part) {
  for (std::uint32_t seen = 0;; ++seen) {
    round_.wait(seen);
    if (closing_) return;
    run_part(part);
    if (--busy_ == 0) busy_.notify_one();
  }
}

}  // namespace lockstep
