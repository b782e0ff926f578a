#include "replay/step_replay.hpp"

#include <gtest/gtest.h>

#include <cstring>
#include <map>
#include <numeric>

#include "core/error.hpp"
#include "memory/host_pages.hpp"
#include "replay/hindsight.hpp"

namespace lockstep {
namespace {

class Shelf {
 public:
  MemoryScope memory() { return MemoryScope(layout_); }

 private:
  HostPages host_{kMiB};
  HostPages pinned_{kMiB};
  HostPages device_{kMiB};
  MemoryLayout layout_{{host_.bytes(), pinned_.bytes(), device_.bytes()}};
};

using Record = std::vector<std::byte>;

// Three stacked frames of two bytes, eleven bits as floats, two goals and a mask.
class PackedTask final : public EnvSpec {
 public:
  explicit PackedTask(Index players) { spaces_.players = players; }

  const Spaces& spaces() const override { return spaces_; }
  Index useful_threads(Index /*slots*/) const override { return 1; }
  Packing packing(Index entry) const override {
    return entry == 0 ? Packing::kFrameStack : entry == 1 ? Packing::kBinary : Packing::kPlain;
  }
  std::unique_ptr<Environment> make(const MemoryScope& /*memory*/, Range /*slots*/, const StepBuffers& /*buffers*/,
                                    const EnvResources& /*resources*/) const override {
    return nullptr;
  }

  // The achieved goal is `number`.
  Record draw(Random& random, const Record& before, Index number) const {
    Record all(spaces_.players * spaces_.record_bytes());
    for (Bytes at = 0; at < std::ssize(all); at += spaces_.record_bytes()) {
      for (Index i = 0; i < 6; ++i)
        all[at + i] = i < 4 && !before.empty() ? before[at + i + 2] : static_cast<std::byte>(random.bits());
      for (float& bit : std::span(reinterpret_cast<float*>(&all[at + spaces_.entry_offset(1)]), 11))
        bit = static_cast<float>(random.below(2));
      *reinterpret_cast<double*>(&all[at + spaces_.entry_offset(2)]) = static_cast<double>(number);
      *reinterpret_cast<float*>(&all[at + spaces_.entry_offset(3)]) = -1;
      for (Index i = 0; i < 3; ++i) all[at + spaces_.mask_offset(0) + i] = static_cast<std::byte>(random.below(2));
    }
    return all;
  }

 private:
  Spaces spaces_{{{"frames", DType::kUInt8, {3, 2}},
                  {"bits", DType::kFloat32, {11}},
                  {"achieved_goal", DType::kFloat64, {1}},
                  {"desired_goal", DType::kFloat32, {1}}},
                 {{"move", ActionSpec::Kind::kDiscrete, 3, true}}};
};

// Keeps everything, whole, beside the replay under test. A step's action is its row number, and its reward half that.
class NaiveReplay {
 public:
  struct Row {
    Record seen;
    Index step;
    Index first;
    bool last = false;
    bool terminal = false;
  };

  NaiveReplay(const PackedTask& env_spec, StepReplay& replay, Index slot)
      : env_spec_(env_spec), replay_(replay), slot_(slot) {}

  const std::map<Index, Row>& rows() const { return rows_; }

  void step(Random& random, Index mean_length) {
    const std::vector<float> weights(env_spec_.spaces().players, 1);
    if (rows_.empty() || newest().last || random.below(50) == 0) {  // sometimes an episode is abandoned
      const Index row = (rows_.empty() ? 0 : rows_.rbegin()->first + 1) + 2;
      if (!rows_.empty()) newest().last = true;
      rows_[row] = {env_spec_.draw(random, {}, row), 0, row};
      replay_.begin(slot_, newest().seen, weights);
      return;
    }
    const Index row = rows_.rbegin()->first;
    const auto ending = random.below(mean_length) == 0 ? static_cast<Ending>(1 + random.below(2)) : Ending::kNone;
    const Row next{env_spec_.draw(random, newest().seen, row + 1), newest().step + 1, newest().first,
                   ending != Ending::kNone, ending == Ending::kTerminated};
    rows_[row + 1] = next;
    replay_.add(slot_, std::vector(weights.size(), static_cast<float>(row)),
                std::vector(weights.size(), static_cast<float>(row) / 2), next.seen, ending, weights);
  }

  // The newest row of the episode that this one is in.
  Index end_of(Index row) const {
    while (!rows_.at(row).last && rows_.contains(row + 1)) ++row;
    return row;
  }

 private:
  Row& newest() { return rows_.rbegin()->second; }

  const PackedTask& env_spec_;
  StepReplay& replay_;
  Index slot_;
  std::map<Index, Row> rows_;
};

void expect_window(const StepReplay& replay, const NaiveReplay& naive, const WindowShape& shape, Index slot, Index row,
                   Index oldest) {
  const Index player = shape.agents - 1;
  const StepReplay::Window window = replay.window(replay.item(slot, row, player));
  const Index steps = std::min(shape.after, naive.end_of(row) - row);
  const Index first = std::max(naive.rows().at(row).first, oldest + 2);
  ASSERT_EQ(std::tuple(window.slot, window.agent, window.first, window.steps, window.terminated),
            std::tuple(slot, player, row, steps, naive.rows().at(row + steps).terminal));
  ASSERT_EQ(window.episode, (Range{first, naive.end_of(row) + 1 - first}));
  ASSERT_LE(first, row - std::min(shape.before, naive.rows().at(row).step));
  for (Index at = first; at <= row + steps; ++at) {
    const Record& all = naive.rows().at(at).seen;
    Record found(all.size() / shape.agents);
    replay.read(slot, at, player, found);
    ASSERT_EQ(found, Record(all.end() - std::ssize(found), all.end()));
    if (at == row + steps) break;
    ASSERT_EQ(std::pair(replay.action(slot, at, player)[0], 2 * replay.reward(slot, at, player)),
              (std::pair<float, float>(at, at)));
  }
}

// Returns how many windows there should be.
Index expect_windows(const StepReplay& replay, const NaiveReplay& naive, const WindowShape& shape, Index slot,
                     Index size) {
  const Index oldest =
      replay.is_shortened() && replay.oldest(slot) > 0 ? replay.oldest(slot) : replay.newest(slot) + 1 - size;
  Index count = 0;
  for (auto row = naive.rows().lower_bound(oldest); row != naive.rows().end(); ++row) {
    const Index end = naive.end_of(row->first);
    const bool whole = row->first < end && (naive.rows().at(end).last || row->first + shape.after <= end);
    if (!whole || row->second.step % shape.stride != 0 || row->first - shape.before - 2 < oldest) continue;
    EXPECT_GT(replay.tree()[replay.item(slot, row->first)], 0);
    expect_window(replay, naive, shape, slot, row->first, oldest);
    count += shape.agents;
  }
  return count;
}

}  // namespace

TEST(StepReplay, HoldsWhatANaiveReplayDoesThroughWrapAround) {
  Index windows = 0;
  Index shortened = 0;
  for (Index seed = 0; seed < 240; ++seed) {
    SCOPED_TRACE(seed);
    Random random(seed, Purpose::kSelfCheck, 0, 0);
    const WindowShape shape{1 + random.below(3), random.below(3), 1 + random.below(5), 1 + random.below(2)};
    const PackedTask env_spec(shape.agents);
    // Plain, compressed with room to spare, or compressed with too little.
    const Bytes compressed_bytes = std::array<Bytes, 3>{0, 200, 1}.at(seed % 3);
    const Index size = StepReplay::min_rows(env_spec, shape) + random.below(compressed_bytes == 1 ? 60 : 12);
    Shelf shelf;
    StepReplay replay(shelf.memory(), env_spec, 2, size, shape, compressed_bytes);
    std::array naive = {NaiveReplay(env_spec, replay, 0), NaiveReplay(env_spec, replay, 1)};
    const Index mean_length = 1 + random.below(40);
    for (Index step = 0; step < 150 && !HasFailure(); ++step) {
      for (NaiveReplay& slot : naive) slot.step(random, mean_length);
      EXPECT_EQ(replay.tree().count(),
                expect_windows(replay, naive[0], shape, 0, size) + expect_windows(replay, naive[1], shape, 1, size));
      windows += replay.tree().count();
    }
    EXPECT_TRUE(compressed_bytes == 1 || !replay.is_shortened());
    shortened += replay.is_shortened() ? 1 : 0;
  }
  EXPECT_GT(shortened, 30);
  EXPECT_GT(windows, 100'000);
}

TEST(StepReplay, RefusesWhatItCannotPack) {
  const PackedTask env_spec(1);
  Shelf shelf;
  StepReplay replay(shelf.memory(), env_spec, 1, 20, {});
  Random random(1, Purpose::kSelfCheck, 0, 0);
  const std::array one = {1.F};
  Record record = env_spec.draw(random, {}, 0);
  replay.begin(0, record, one);
  EXPECT_THROW(replay.add(0, one, one, env_spec.draw(random, {}, 1), Ending::kNone, one), Error);
  *reinterpret_cast<float*>(&record[env_spec.spaces().entry_offset(1)]) = 0.5F;
  EXPECT_THROW(replay.begin(0, record, one), Error);
}

TEST(PriorityTree, FindsWhatARunningSumDoes) {
  Random random(1, Purpose::kSelfCheck, 0, 0);
  for (const Index size : {1, 16, 17, 700}) {
    Shelf shelf;
    PriorityTree tree(shelf.memory(), 1, size);
    std::vector<float> weights(size);
    for (Index round = 0; round < 2000; ++round) {
      const Index item = random.below(size);
      tree.set(item, weights[item] = static_cast<float>(random.below(3) * random.below(100)));
      if (round % 100 == 0) tree.rebuild();
      std::vector<double> sums(size);
      std::partial_sum(weights.begin(), weights.end(), sums.begin());
      ASSERT_EQ(std::pair(tree.total(), tree.count()), std::pair(sums.back(), size - std::ranges::count(weights, 0)));
      if (tree.count() == 0) continue;
      const double mass = random.between(0, sums.back());
      std::array<PriorityTree::Search, 2> found = {{{mass}, {2 * sums.back()}}};
      tree.find(found);
      ASSERT_EQ(found[0].item, std::ranges::upper_bound(sums, mass) - sums.begin());
      ASSERT_EQ(found[1].item, std::ranges::lower_bound(sums, sums.back()) - sums.begin());
    }
  }
}

TEST(PriorityTree, FindsTheSameItemsAmongEqualWeights) {
  Random random(1, Purpose::kSelfCheck, 0, 0);
  for (const Index size : {1, 16, 17, 5000}) {
    for (const double share : {1.0, 0.98, 0.01}) {
      Shelf shelf;
      PriorityTree tree(shelf.memory(), 1, size);
      for (Index item = 0; item < size; ++item) tree.set(item, item == size / 2 || random.uniform() < share ? 1 : 0);
      for (const Index count : {7, 900}) {
        std::vector<PriorityTree::Search> wanted;
        for (Index i = 0; i < count; ++i) wanted.push_back({stratified_mass(i, count, tree.total(), random)});
        wanted.push_back({tree.total()});
        std::vector<PriorityTree::Search> found = wanted;
        tree.find(wanted);
        tree.find_uniform(found);
        EXPECT_TRUE(std::ranges::equal(found, wanted, {}, &PriorityTree::Search::item, &PriorityTree::Search::item))
            << size << ", " << share;
      }
    }
  }
}

TEST(ReplaySampler, DrawsInProportionAndUndoesTheBias) {
  Shelf shelf;
  PriorityTree tree(shelf.memory(), 1, 5);
  ReplaySampler sampler(shelf.memory(), {.batch_size = 7, .priority_exponent = 0.5, .importance_exponent = 1}, {0, 1},
                        1);
  EXPECT_TRUE(sampler.draw({}, tree).empty());
  for (const Index item : {1, 2, 4}) tree.set(item, sampler.weight_of(static_cast<double>(item * item)));
  std::array<double, 5> shares{};
  for (Index round = 0; round < 1000; ++round) {
    for (const ReplaySampler::Draw& draw : sampler.draw({}, tree)) {
      shares.at(draw.item) += 1e-3;
      ASSERT_FLOAT_EQ(draw.importance * static_cast<float>(draw.item), 1);
    }
  }
  for (Index item = 0; item < 5; ++item) EXPECT_NEAR(shares.at(item), tree[item], 1e-6);
}

namespace {

class GoalDistance final : public Environment {
  void open(ThreadPool& /*threads*/) override {}
  void reset(const EpisodeKeys& /*keys*/) override {}
  void resume(const EpisodeKeys& /*keys*/) override {}
  void send(Range /*slots*/) override {}
  void receive(Range /*slots*/) override {}
  void reward_goals(std::span<const float> achieved, std::span<const float> desired,
                    std::span<float> rewards) override {
    std::ranges::transform(achieved, desired, rewards.begin(), std::minus());
  }
  void terminate_goals(std::span<const float> achieved, std::span<const float> desired,
                       std::span<std::uint8_t> terminated) override {
    std::ranges::transform(achieved, desired, terminated.begin(), std::equal_to());
  }
};

}  // namespace

TEST(Hindsight, EachStrategyTakesItsGoalsEvenly) {
  constexpr Index kDraws = 3000;
  constexpr Index kRow = 4;  // the third step of an episode of five, whose rows are 2 to 7
  const PackedTask env_spec(1);
  for (const auto& [strategy, goals] :
       std::map<Relabel, Range>{{Relabel::kFuture, {5, 3}}, {Relabel::kFinal, {7, 1}}, {Relabel::kEpisode, {3, 5}}}) {
    Shelf shelf;
    StepReplay replay(shelf.memory(), env_spec, 1, 20, {});
    Random random(1, Purpose::kSelfCheck, 0, 0);
    const std::array nine = {9.F};
    Record record = env_spec.draw(random, {}, 2);
    replay.begin(0, record, nine);
    for (Index row = 3; row <= 7; ++row)
      replay.add(0, nine, nine, record = env_spec.draw(random, record, row),
                 row == 7 ? Ending::kTruncated : Ending::kNone, nine);
    replay.begin(0, env_spec.draw(random, {}, 10), nine);

    Transitions batch(shelf.memory(), env_spec.spaces(), kDraws);
    batch.gather(replay, std::vector<ReplaySampler::Draw>(kDraws, {kRow}), 0.5);
    GoalDistance environment;
    Hindsight(shelf.memory(), env_spec.spaces(), kDraws, strategy, 0.8).relabel(batch, replay, environment, random);
    std::map<float, double> shares;
    for (Index row = 0; row < kDraws; ++row) {
      const auto goal_in = [&](std::span<std::byte> records) {
        return *reinterpret_cast<const float*>(&batch.record(records, row)[env_spec.spaces().entry_offset(3)]);
      };
      const float goal = goal_in(batch.observations);
      shares[goal] += 1.0 / kDraws;
      ASSERT_EQ(std::pair(goal_in(batch.next_observations), batch.td_targets[row].reward),
                std::pair(goal, goal < 0 ? 9 : kRow + 1 - goal));
    }
    EXPECT_EQ(shares.size(), goals.count + 1);
    for (Index goal = goals.first; goal < goals.end(); ++goal)
      EXPECT_NEAR(shares[static_cast<float>(goal)], 0.8 / static_cast<double>(goals.count), 0.03);
  }
}

TEST(Hindsight, AStepEndsAtItsNewGoalOrWhereItEndedForAnotherReason) {
  constexpr Index kDraws = 60;
  const Spaces spaces = PackedTask(1).spaces();
  for (const bool by_own_goal : {false, true}) {
    Shelf shelf;
    StepReplay replay(shelf.memory(), PackedTask(1), 1, 20, {});
    const auto record_of = [&](float achieved) {
      Record record(spaces.record_bytes());
      const auto set = [&](std::string_view goal, float value) {
        std::memcpy(&record[spaces.entry_offset(spaces.find_entry(goal))], &value, sizeof value);
      };
      set(kAchievedGoal, achieved);
      set(kDesiredGoal, by_own_goal ? 2 : -1);
      return record;
    };
    const std::array one = {1.F};
    replay.begin(0, record_of(0), one);
    replay.add(0, one, one, record_of(1), Ending::kNone, one);
    replay.add(0, one, one, record_of(2), Ending::kTerminated, one);

    Transitions batch(shelf.memory(), spaces, kDraws);
    std::vector<ReplaySampler::Draw> draws(kDraws);
    for (Index row = 0; row < kDraws; ++row) draws[row] = {replay.item(0, replay.newest(0) - 2 + row % 2)};
    batch.gather(replay, draws, 0.5);
    GoalDistance environment;
    Random random(1, Purpose::kSelfCheck, 0, 0);
    Hindsight(shelf.memory(), spaces, kDraws, Relabel::kEpisode, 1, true).relabel(batch, replay, environment, random);
    for (Index row = 0; row < kDraws; ++row) {
      const TdTarget td_target = batch.td_targets[row];
      const bool ends = td_target.reward == 0 || (row % 2 == 1 && !by_own_goal);
      EXPECT_EQ(td_target.discount, ends ? 0 : 0.5F);
    }
  }
}

}  // namespace lockstep
