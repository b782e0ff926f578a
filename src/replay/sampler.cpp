#include "replay/sampler.hpp"

#include <algorithm>
#include <array>
#include <cmath>

#include "core/text.hpp"

namespace lockstep {

ReplayFill all_reduce_fill(const Group& world, const ReplaySettings& settings, Range slots, Index items, Index filled,
                           bool is_shortened) {
  const bool always_draws = items > 0 && settings.min_draws(slots.count) > 0;
  std::array sums = {static_cast<double>(filled), static_cast<double>(items), always_draws ? 1.0 : 0.0,
                     items > 0 ? 0.0 : 1.0, is_shortened ? 1.0 : 0.0};
  world.all_reduce_sum(sums);
  const auto [job_filled, job_items, ranks_that_always_draw, empty_ranks, shortened_ranks] = sums;
  // No batch may fall to empty ranks alone.
  return {job_items,
          job_filled >= static_cast<double>(settings.warmup) && (ranks_that_always_draw > 0 || empty_ranks == 0),
          shortened_ranks > 0};
}

std::string ReplayFill::describe_shortening(const ReplaySettings& settings) const {
  return fmt::format(
      "observations do not compress to the {} of replay.compressed_bytes, so the replay drops its oldest sooner than "
      "replay.capacity would. It holds {} now, and replay_items in the metrics follows that; a new run can raise the "
      "key",
      counted(settings.compressed_bytes, "byte"), counted(static_cast<Index>(items), "item"));
}

ReplaySampler::ReplaySampler(const MemoryScope& memory, const ReplaySettings& settings, Range slots, std::uint64_t seed)
    : settings_(settings),
      slots_(slots),
      seed_(seed),
      draws_(memory.host<Draw>("batch/draws", {settings.max_draws(slots.count)})),
      searches_(memory.host<PriorityTree::Search>("batch/searches", {settings.max_draws(slots.count)})),
      random_(seed, Purpose::kReplay, slots.first, 0) {
  memory.save("counters/batches", batches_);
}

std::span<ReplaySampler::Draw> ReplaySampler::draw(const Group& world, const PriorityTree& tree) {
  const Index batch = batches_++;
  random_ = Random(seed_, Purpose::kReplay, slots_.first, batch);
  const std::span<Draw> draws = draws_.first(tree.count() > 0 ? settings_.draws(slots_, batch) : 0);
  const std::span<PriorityTree::Search> searches = searches_.first(draws.size());
  for (Index i = 0; i < std::ssize(draws); ++i)
    searches[i].mass = stratified_mass(i, std::ssize(draws), tree.total(), random_);
  is_prioritized() ? tree.find(searches) : tree.find_uniform(searches);
  for (Index i = 0; i < std::ssize(draws); ++i) draws[i] = {searches[i].item};
  if (!is_prioritized()) return draws;

  const double mean_draws = settings_.mean_draws(slots_.count);
  const auto rarity = [&](const Draw& own) { return rarity_of(tree[own.item], tree.total(), mean_draws); };
  std::array rarest = {0.0};
  for (const Draw& own : draws) rarest[0] = std::max(rarest[0], rarity(own));
  world.all_reduce_max(rarest);
  for (Draw& own : draws) own.importance = importance_of(rarity(own), rarest[0], settings_.importance_exponent);
  return draws;
}

}  // namespace lockstep
