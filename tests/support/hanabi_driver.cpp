// Usage: lockstep_hanabi_driver live|evaluation|expanded STARTS ACTIONS KEY=VALUE...
// Plays given Hanabi games in one slot. STARTS holds a record without turns for each game, and ACTIONS, for each turn,
// a byte for each player's action and then one for each player's greedy action.
// For each turn it prints a frame: observations, actions, rewards, terminated, succeeded. A game's last frame has its
// final observations, and zeros. With `expanded`, the turns' first three come from the record that the game left.
#include <algorithm>
#include <cmath>
#include <cstdio>

#include "core/error.hpp"
#include "core/files.hpp"
#include "env/registry.hpp"
#include "env/trial_batch.hpp"
#include "support/allocation_counter.hpp"

namespace lockstep {
namespace {

class HanabiDriver {
 public:
  HanabiDriver(const EnvSpec& env_spec, std::string mode, std::string script)
      : records_(*env_spec.episode_codec()),
        players_(env_spec.spaces().players),
        mode_(std::move(mode)),
        script_(std::move(script)),
        batch_(env_spec, {0, 1}),
        buffers_(batch_.buffers()),
        observations_(kMaxFrames * buffers_.observations.size()),
        actions_(kMaxFrames * players_),
        rewards_(kMaxFrames * players_),
        flags_(kMaxFrames),
        record_(records_.encoded_bytes()) {
    for (Index frame = 0; frame < kMaxFrames; ++frame) rows_.push_back(frame * players_);
  }

  void play(std::span<const std::byte> start) {
    start_counting_allocations();
    std::ranges::copy(start, std::ranges::find(batch_.state(), "record", &StateEntry::name)->host.begin());
    batch_.environment().resume(
        {.purpose = mode_ == "evaluation" ? Purpose::kEvaluationEpisodes : Purpose::kTrainingEpisodes});
    Index turns = 0;
    do step(turns++);
    while (buffers_.terminated[0] == 0);
    if (mode_ == "expanded") expand();
    std::ranges::copy(buffers_.final_observations, frame_of(observations_, turns).begin());
    std::ranges::fill(frame_of(actions_, turns), 0);
    std::ranges::fill(frame_of(rewards_, turns), 0);
    flags_[turns] = {};
    if (const Index count = stop_counting_allocations(); count > 0) fail("a game allocated {} times", count);
    for (Index frame = 0; frame <= turns; ++frame) {
      print(frame_of(observations_, frame));
      print(frame_of(actions_, frame));
      print(frame_of(rewards_, frame));
      print(frame_of(flags_, frame));
    }
  }

 private:
  static constexpr Index kMaxFrames = 100;

  template <class T>
  static std::span<T> frame_of(std::vector<T>& values, Index frame) {
    return std::span(values).subspan(frame * values.size() / kMaxFrames, values.size() / kMaxFrames);
  }

  template <class T>
  static void print(std::span<T> values) {
    std::fwrite(values.data(), 1, values.size_bytes(), stdout);
  }

  void step(Index turn) {
    if (turn + 1 == kMaxFrames || read_ == script_.size()) fail("a game goes on after its last action");
    for (float& action : buffers_.actions) action = script_.at(read_++);
    for (float& action : buffers_.greedy_actions) action = script_.at(read_++);
    std::ranges::copy(buffers_.observations, frame_of(observations_, turn).begin());
    std::ranges::copy(buffers_.actions, frame_of(actions_, turn).begin());
    batch_.environment().send({0, 1});
    batch_.environment().receive({0, 1});
    std::ranges::copy(buffers_.rewards, frame_of(rewards_, turn).begin());
    flags_[turn] = {buffers_.terminated[0], buffers_.succeeded[0]};
  }

  void expand() {
    std::ranges::fill(observations_, std::byte{0xFF});
    std::ranges::fill(actions_, NAN);
    std::ranges::fill(rewards_, NAN);
    batch_.environment().encode_episode(0, record_);
    records_.expand(record_, {{0, players_}, rows_, observations_, actions_, rewards_});
  }

  const EpisodeCodec& records_;
  Index players_;
  std::string mode_;
  std::string script_;
  std::size_t read_ = 0;
  TrialBatch batch_;
  StepBuffers buffers_;
  std::vector<std::byte> observations_;
  std::vector<float> actions_;
  std::vector<float> rewards_;
  std::vector<std::array<std::uint8_t, 2>> flags_;
  std::vector<std::byte> record_;
  std::vector<Index> rows_;
};

std::string contents_of(const Path& path) {
  std::optional<std::string> contents = read_file(path);
  if (!contents) fail("{} cannot be read", path.string());
  return std::move(*contents);
}

void drive_hanabi(const std::vector<std::string>& words) {
  if (words.size() < 4) fail("expected a mode, two files and an env.id");
  ConfigReader config(Document{"command line", {}}.with({words.begin() + 3, words.end()}));
  EnvContext context;
  const std::shared_ptr<const EnvSpec> env_spec = read_env_spec(config, {context});
  config.finish();
  HanabiDriver driver(*env_spec, words[0], contents_of(words[2]));
  const std::string starts = contents_of(words[1]);
  const Bytes size = env_spec->episode_codec()->encoded_bytes();
  if (std::ssize(starts) % size != 0) fail("{} does not hold whole records of {} bytes", words[1], size);
  for (Bytes at = 0; at < std::ssize(starts); at += size)
    driver.play(std::as_bytes(std::span(starts)).subspan(at, size));
}

}  // namespace
}  // namespace lockstep

int main(int argc, char** argv) {
  try {
    lockstep::drive_hanabi({argv + 1, argv + argc});
    return 0;
  } catch (const std::exception& error) {
    std::fputs(error.what(), stderr);
    return 1;
  }
}
