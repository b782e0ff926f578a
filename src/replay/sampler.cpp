#include "replay/sampler.hpp"

#include <algorithm>
#include <array>
#include <cmath>

namespace lockstep {

ReplaySampler::ReplaySampler(const MemoryScope& memory, const ReplaySettings& settings, Range slots, std::uint64_t seed)
    : settings_(settings),
      slots_(slots),
      seed_(seed),
      draws_(memory.host<Draw>("batch/draws", {settings.max_draws(slots.count)})),
      searches_(memory.host<PriorityTree::Search>("batch/searches", {settings.max_draws(slots.count)})),
      random_(seed, Purpose::kReplay, slots.first, 0) {
  memory.save("counters/batches", batches_);
}

float ReplaySampler::weight_of(double priority) const {
  constexpr double kMin = 1e-6;
  constexpr double kMax = 1e12;
  // A NaN ends the job through the gradient. Until then it must not spoil the sums.
  return static_cast<float>(std::pow(priority > kMin ? std::min(priority, kMax) : kMin, settings_.priority_exponent));
}

bool ReplaySampler::is_warm(const Group& world, const PriorityTree& tree, Index filled) {
  const auto items = static_cast<double>(tree.count());
  const bool always_draws = items > 0 && settings_.min_draws(slots_.count) > 0;
  std::array sums = {static_cast<double>(filled), items, always_draws ? 1.0 : 0.0, items > 0 ? 0.0 : 1.0};
  world.all_reduce_sum(sums);
  const auto [job_filled, job_items, ranks_that_always_draw, empty_ranks] = sums;
  job_items_ = job_items;
  // No batch may fall to empty ranks alone.
  return job_filled >= static_cast<double>(settings_.warmup) && (ranks_that_always_draw > 0 || empty_ranks == 0);
}

std::span<ReplaySampler::Draw> ReplaySampler::draw(const Group& world, const PriorityTree& tree) {
  const Index batch = batches_++;
  random_ = Random(seed_, Purpose::kReplay, slots_.first, batch);
  const std::span<Draw> draws = draws_.first(tree.count() > 0 ? settings_.draws(slots_, batch) : 0);
  const double part = tree.total() / static_cast<double>(std::max<std::size_t>(draws.size(), 1));
  const std::span<PriorityTree::Search> searches = searches_.first(draws.size());
  for (Index i = 0; i < std::ssize(draws); ++i)
    searches[i].mass = (static_cast<double>(i) + random_.between(0, 1)) * part;
  tree.find(searches);
  for (Index i = 0; i < std::ssize(draws); ++i) draws[i] = {searches[i].item};
  if (!is_prioritized()) return draws;

  // An item turns up in a batch tree[item] / mean_part times on average, whatever the other ranks hold. Importance is
  // that to the power of -beta, over the largest in the whole batch.
  const double mean_part = tree.total() / settings_.mean_draws(slots_.count);
  std::array rarest = {0.0};
  for (const Draw& own : draws) rarest[0] = std::max(rarest[0], mean_part / tree[own.item]);
  world.all_reduce_max(rarest);
  for (Draw& own : draws)
    own.importance =
        static_cast<float>(std::pow(mean_part / tree[own.item] / rarest[0], settings_.importance_exponent));
  return draws;
}

}  // namespace lockstep
