#include "replay/replay_settings.hpp"

#include <algorithm>
#include <numbers>
#include <numeric>

namespace lockstep {
namespace {

// Its multiples take every value modulo `period` in turn. Near the golden section, any few in a row lie far apart.
Index coprime_stride(Index period) {
  auto stride = static_cast<Index>(static_cast<double>(period) / std::numbers::phi);
  while (std::gcd(stride, period) != 1) ++stride;
  return stride;
}

}  // namespace

ReplaySettings ReplaySettings::read(ConfigReader& config, const ReplaySettings& defaults) {
  ReplaySettings settings = defaults;
  settings.batch_size = config.integer("algorithm.batch_size", defaults.batch_size, {1, 1 << 22});
  settings.capacity = config.integer("replay.capacity", defaults.capacity, {1, Index{1} << 40});
  settings.warmup = config.integer("replay.warmup", std::min(defaults.warmup, settings.capacity / 4), {});
  settings.priority_exponent = config.real("replay.priority_exponent", defaults.priority_exponent, {0, 1});
  settings.importance_exponent = config.real("replay.importance_exponent", defaults.importance_exponent, {0, 1});
  const std::string final_key = "replay.importance_exponent_final";
  settings.final_importance_exponent = defaults.final_importance_exponent && config.peek(final_key) == nullptr
                                           ? config.real(final_key, *defaults.final_importance_exponent, {0, 1})
                                           : config.optional_real(final_key, "null", {0, 1});
  config.fix_on_resume({"replay.capacity", "replay.priority_exponent"});
  const std::string saving = config.choice("replay.save", "all", {"all", "newest", "none"});
  if (saving != "all") settings.saving = saving == "newest" ? ReplaySaving::kNewest : ReplaySaving::kNone;
  if (settings.per_slot() < settings.min_per_slot) {
    config.complain(
        "replay.capacity",
        fmt::format("leaves each of the {} environments room for {}, and it needs {}; replay.capacity={} would work",
                    settings.slots, settings.per_slot(), settings.min_per_slot,
                    settings.slots * settings.min_per_slot));
  }
  if (settings.warmup > settings.capacity) {
    config.complain("replay.warmup", fmt::format("is more than replay.capacity, {}; lower it", settings.capacity));
  }
  return settings;
}

void ReplaySettings::read_compression(ConfigReader& config, Bytes packed_bytes) {
  constexpr Index kUsualRatio = 8;
  config.fix_on_resume({"replay.compress", "replay.compressed_bytes"});
  if (!config.flag("replay.compress", false)) {
    config.inapplicable("replay.compressed_bytes", "needs replay.compress=true; set that, or remove this");
    return;
  }
  compressed_bytes = config.integer("replay.compressed_bytes", divide_up(packed_bytes, kUsualRatio), {1, kGiB});
}

BatchShare ReplaySettings::share(Range own) const { return {batch_size, slots, coprime_stride(slots), own}; }

std::vector<std::string> ReplaySettings::halving_overrides() const {
  constexpr Index kSmallestUseful = 1024;
  const Index half = capacity / 2;
  if (half < std::max({kSmallestUseful, slots * min_per_slot, warmup})) return {};
  return {fmt::format("replay.capacity={}", half)};
}

}  // namespace lockstep
