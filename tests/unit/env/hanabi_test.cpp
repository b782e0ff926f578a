#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <functional>
#include <set>

#include "core/error.hpp"
#include "env/conformance.hpp"
#include "env/registry.hpp"
#include "env/trial_batch.hpp"

namespace lockstep {
namespace {

using Record = std::vector<std::byte>;

std::shared_ptr<const EnvSpec> hanabi_with(const std::string& options) {
  ConfigReader config(Document{"test", {}}.with({"env.id=Hanabi-v0", "env.options={" + options + "}"}));
  EnvContext context;
  std::shared_ptr<const EnvSpec> env_spec = read_env_spec(config, {context});
  config.finish();
  return env_spec;
}

std::vector<Record> random_games(const EnvSpec& env_spec, std::size_t count,
                                 Purpose purpose = Purpose::kTrainingEpisodes) {
  TrialBatch batch(env_spec, {0, 1});
  batch.reset(1, purpose);
  std::vector<Record> games;
  while (games.size() < count) {
    batch.step();
    if (batch.ended(0))
      batch.environment().encode_episode(0, games.emplace_back(env_spec.episode_codec()->encoded_bytes()));
  }
  return games;
}

// Empty if it does not throw.
std::string error_of(const std::function<void()>& action) {
  try {
    action();
  } catch (const Error& error) {
    return error.what();
  }
  return "";
}

// Buffers for the longest game of one player.
struct ExpansionRoom {
  explicit ExpansionRoom(const EnvSpec& env_spec)
      : rows(env_spec.episode_codec()->longest_episode()),
        observations(rows.size() * env_spec.spaces().record_bytes()),
        actions(rows.size()),
        rewards(rows.size()) {
    for (Index row = 0; row < std::ssize(rows); ++row) rows[row] = row;
  }

  Expansion of_player(Index player) { return {{player, 1}, rows, observations, actions, rewards}; }

  std::vector<Index> rows;
  std::vector<std::byte> observations;
  std::vector<float> actions;
  std::vector<float> rewards;
};

TEST(Hanabi, RecordsFitTheReplayBudget) {
  for (const char* players : {"2", "3", "4", "5"}) {
    const auto env_spec = hanabi_with(std::string("greedy_action: true, other_play: true, players: ") + players);
    EXPECT_LE(env_spec->episode_codec()->encoded_bytes(), 240);
  }
  EXPECT_EQ(hanabi_with("max_turns: 80")->episode_codec()->longest_episode(), 80);
  EXPECT_EQ(hanabi_with("max_turns: 1000")->episode_codec()->longest_episode(), 89);
}

TEST(Hanabi, OnlyBitsAreSaidToBeBinary) {
  EXPECT_EQ(hanabi_with("labels: true")->packing(0), Packing::kBinary);
  EXPECT_EQ(hanabi_with("labels: true")->packing(1), Packing::kPlain);
  EXPECT_EQ(hanabi_with("belief: true")->packing(0), Packing::kPlain);
}

TEST(Hanabi, DecksAreShuffledEvenly) {
  constexpr Index kGames = 2000;
  constexpr Index kDeckOffset = 3;
  std::array<std::array<double, 25>, 50> counts{};
  for (const Record& game : random_games(*hanabi_with(""), kGames)) {
    for (Index place = 0; place < 50; ++place) ++counts[place].at(std::to_integer<Index>(game[kDeckOffset + place]));
  }
  double chi_squared = 0;
  for (const auto& place : counts) {
    for (Index card = 0; card < 25; ++card) {
      const double expected = kGames * std::array{3, 2, 2, 2, 1}[card % 5] / 50.0;
      chi_squared += std::pow(place[card] - expected, 2) / expected;
    }
  }
  EXPECT_NEAR(chi_squared, 50 * 24, 200);  // four standard deviations
}

TEST(Hanabi, OtherPlaySparesOnePlayerAndEvaluation) {
  const auto env_spec = hanabi_with("players: 3, other_play: true");
  std::set<std::byte> permutations;
  std::array<Index, 3> spared{};
  for (const Record& game : random_games(*env_spec, 900)) {
    const std::span<const std::byte> seats = std::span(game).subspan(1, 3);
    ++spared.at(std::ranges::find(seats, std::byte{0}) - seats.begin());
    permutations.insert(seats.begin(), seats.end());
  }
  EXPECT_EQ(permutations.size(), 120);
  for (const Index games : spared) EXPECT_NEAR(games, 300, 60);
  for (const Record& game : random_games(*env_spec, 20, Purpose::kEvaluationEpisodes))
    EXPECT_EQ(game[1] | game[2] | game[3], std::byte{0});
}

TEST(Hanabi, ThreadsChangeNothing) {
  const auto env_spec = hanabi_with("belief: true, greedy_action: true, other_play: true");
  TrialBatch alone(*env_spec, {0, 100});
  TrialBatch threaded(*env_spec, {0, 100}, 3);
  EXPECT_EQ(env_spec->useful_threads(100), 3);
  alone.reset(1);
  threaded.reset(1);
  for (Index step = 0; step < 30; ++step) {
    alone.step();
    threaded.step();
    for (Index slot = 0; slot < 100; ++slot) ASSERT_EQ(alone.outputs(slot), threaded.outputs(slot));
  }
}

TEST(Hanabi, AnIllegalActionIsNamed) {
  const auto env_spec = hanabi_with("greedy_action: true");
  const auto refusal = [&](std::array<float, 2> actions, float greedy) {
    TrialBatch batch(*env_spec, {7, 1});
    batch.reset(1);
    std::ranges::copy(actions, batch.buffers().actions.begin());
    batch.buffers().greedy_actions[0] = greedy;
    return error_of([&] { batch.environment().send({0, 1}); });
  };
  EXPECT_EQ(refusal({5, 20}, 6), "");
  EXPECT_EQ(refusal({5, 5}, 5),
            "at turn 0 of the Hanabi game in slot 7, player 1 chose the illegal action 5; its mask allows 20");
  for (const float action : {0.0F, 20.0F, 21.0F, -1.0F, 5.5F, 1e30F, NAN}) {
    const auto names = [&](const std::string& message, const char* what) {
      return message.find(fmt::format("illegal {} {}; its mask allows 5, 6, 7, 8, 9, 1", what, action)) !=
             std::string::npos;
    };
    EXPECT_TRUE(names(refusal({action, 20}, 5), "action")) << action;
    EXPECT_TRUE(names(refusal({5, 20}, action), "greedy action")) << action;
  }
}

TEST(Hanabi, ARecordOfZerosExpandsToNothing) {
  const auto env_spec = hanabi_with("");
  const Record zeros(env_spec->episode_codec()->encoded_bytes());
  EXPECT_EQ(error_of([&] { env_spec->episode_codec()->expand(zeros, {}); }), "");
}

TEST(Hanabi, ADamagedRecordIsRefusedOrIsAnotherGame) {
  const auto env_spec = hanabi_with("belief: true, greedy_action: true, other_play: true, labels: true");
  const EpisodeCodec& records = *env_spec->episode_codec();
  constexpr Index kFirstTurnOffset = 53;
  ExpansionRoom limits(*env_spec);
  Random random(1, Purpose::kSelfCheck, 0, 0);
  for (const Record& game : random_games(*env_spec, 20)) {
    for (Index at = 0; at < kFirstTurnOffset + 2 * records.length(game); ++at) {
      for (const Index value : {1 + random.below(24), 120 + random.below(136)}) {
        Record damaged = game;
        damaged[at] = static_cast<std::byte>(value);
        const std::string error = error_of([&] { records.expand(damaged, limits.of_player(1)); });
        const bool may_be_a_game = damaged == game || (value < 120 && (at == 1 || at == 2 || at >= kFirstTurnOffset));
        EXPECT_TRUE(error.starts_with("the record of a Hanabi game is damaged") || (may_be_a_game && error.empty()))
            << "byte " << at << " set to " << value;
      }
    }
  }
  EXPECT_THROW(records.length(Record(10)), Error);
}

TEST(Hanabi, AnExpansionMustHaveRoom) {
  const auto env_spec = hanabi_with("");
  const Record game = random_games(*env_spec, 1).front();
  ExpansionRoom limits(*env_spec);
  const std::vector<std::function<void(Expansion&)>> mistakes = {
      [](Expansion& target) { target.players.first = 2; },
      [](Expansion& target) { target.rows = target.rows.first(1); },
      [](Expansion& target) { target.observations = target.observations.first(700); },
      [](Expansion& target) { target.rewards = {}; }};
  for (const auto& mistake : mistakes) {
    Expansion target = limits.of_player(0);
    mistake(target);
    EXPECT_THROW(env_spec->episode_codec()->expand(game, target), Error);
  }
}

// Hanabi, but for a fault in what its records give.
class FaultyRecords final : public EnvSpec, public EpisodeCodec {
 public:
  explicit FaultyRecords(void (*fault)(const Expansion&)) : fault_(fault) {}

  const Spaces& spaces() const override { return env_spec_->spaces(); }
  Index useful_threads(Index /*slots*/) const override { return 1; }
  const EpisodeCodec* episode_codec() const override { return this; }
  std::unique_ptr<Environment> make(const MemoryScope& memory, Range slots, const StepBuffers& buffers,
                                    const EnvResources& resources) const override {
    return env_spec_->make(memory, slots, buffers, resources);
  }

  Bytes encoded_bytes() const override { return records_->encoded_bytes(); }
  Index longest_episode() const override { return records_->longest_episode(); }
  Index length(std::span<const std::byte> record) const override { return records_->length(record); }
  void expand(std::span<const std::byte> record, const Expansion& target) const override {
    records_->expand(record, target);
    fault_(target);
  }

 private:
  void (*fault_)(const Expansion&);
  std::shared_ptr<const EnvSpec> env_spec_ = hanabi_with("");
  const EpisodeCodec* records_ = env_spec_->episode_codec();
};

TEST(Conformance, FindsFaultsPlantedInRecords) {
  const auto detail = [](void (*fault)(const Expansion&)) {
    const CheckResult result = check_conformance(FaultyRecords(fault), 40).back();
    return result.kind == CheckResult::Kind::kFailed ? result.detail : "passed";
  };
  EXPECT_EQ(detail([](const Expansion&) {}), "passed");
  EXPECT_EQ(detail([](const Expansion& target) { target.observations.back() ^= std::byte{1}; }),
            "the observation of player 1 differs at step 0 of an expanded episode");
  EXPECT_EQ(detail([](const Expansion& target) { target.actions[target.rows[1]] += 1; }),
            "the action of player 0 differs at step 1 of an expanded episode");
  EXPECT_EQ(detail([](const Expansion& target) { target.rewards[target.rows[0]] += target.players.first; }),
            "the reward of player 1 differs at step 0 of an expanded episode");
  EXPECT_EQ(detail([](const Expansion& target) { target.rewards.front() = 0; }),
            "an expanded reward was written outside its rows");
}

}  // namespace
}  // namespace lockstep
