#pragma once

#include <optional>

#include "core/thread_pool.hpp"

namespace lockstep {

// Has this thread take subnormal numbers for 0, while it lives. Some processors are a hundred times slower on them.
class NoSubnormals {
 public:
  NoSubnormals();
  ~NoSubnormals();
  NoSubnormals(const NoSubnormals&) = delete;
  NoSubnormals& operator=(const NoSubnormals&) = delete;

 private:
  [[maybe_unused]] unsigned earlier_mode_ = 0;
};

// Before this thread calls oneDNN.
void prepare_for_onednn();

// share_of(), in whole units but for the last.
inline Range whole_units_of(Index size, Index unit, Index chunk, Index chunks) {
  const Range units = share_of(divide_up(size, unit), chunk, chunks);
  return {units.first * unit, std::min(units.end() * unit, size) - units.first * unit};
}

// The threads of a CPU device. Work is cut into chunks by its shape alone, so their number never shows in a result.
class Cores {
 public:
  static constexpr Index kMaxChunks = 16;
  // About a tenth of a millisecond, or twice what waking a thread costs.
  static constexpr Index kMinMultiplies = 4'000'000;

  explicit Cores(Index threads) : threads_(threads) {}

  // Calls body(Range) on runs of at least `grain` of the chunks.
  template <class Body>
  void for_parts(Index chunks, Index grain, const Body& body) {
    const auto flushed = [&](Range part) {
      const NoSubnormals guard;
      body(part);
    };
    if (threads_ == 1 || chunks < 2 * grain) {
      flushed({0, chunks});
      return;
    }
    if (!pool_) pool_.emplace(std::min(threads_, kMaxChunks));  // a small network never comes here
    pool_->for_parts({0, chunks}, grain, flushed);
  }

 private:
  Index threads_;
  std::optional<ThreadPool> pool_;
};

}  // namespace lockstep
