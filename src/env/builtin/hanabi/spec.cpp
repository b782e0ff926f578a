#include "env/builtin/hanabi/spec.hpp"

#include <algorithm>

#include "env/builtin/hanabi/batch.hpp"

namespace lockstep::hanabi {
namespace {

Options read_options(ConfigReader& config, Variant (*variant_for)(Index players)) {
  // Saved games are played again under these rules.
  for (const char* key : {"env.options.max_turns", "env.options.other_play"}) config.fix_on_resume(key);
  return {.variant = variant_for(config.integer("env.options.players", 2, {2, kMaxPlayers})),
          .belief = config.flag("env.options.belief", false),
          .greedy_action = config.flag("env.options.greedy_action", false),
          .other_play = config.flag("env.options.other_play", false),
          .labels = config.flag("env.options.labels", false),
          .own_hand_block = config.flag("env.options.own_hand_block", false),
          .max_turns = config.optional_integer("env.options.max_turns", "null", {1}).value_or(0)};
}

class HanabiSpec final : public EnvSpec {
 public:
  explicit HanabiSpec(const Options& options) : options_(options), records_(options) {}

  const Spaces& spaces() const override { return records_.encoder().spaces(); }
  Index useful_threads(Index slots) const override { return std::max<Index>(slots / Batch::kSlotsPerThread, 1); }
  bool reports_success() const override { return true; }
  Packing packing(Index entry) const override {
    return entry == 0 && !options_.belief ? Packing::kBinary : Packing::kPlain;
  }
  const EpisodeCodec* episode_codec() const override { return &records_; }

  std::unique_ptr<Environment> make(const MemoryScope& memory, Range slots, const StepBuffers& buffers,
                                    const EnvResources& /*resources*/) const override {
    return std::make_unique<Batch>(memory, slots.count, buffers, options_);
  }

 private:
  Options options_;
  GameCodec records_;
};

}  // namespace

std::shared_ptr<const EnvSpec> read_full_game(ConfigReader& config) {
  return std::make_shared<HanabiSpec>(read_options(config, Variant::full));
}

std::shared_ptr<const EnvSpec> read_small_game(ConfigReader& config) {
  return std::make_shared<HanabiSpec>(read_options(config, Variant::small));
}

}  // namespace lockstep::hanabi
