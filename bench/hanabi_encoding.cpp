// Times the expansion of a batch of Hanabi games with every option on. Each line of output is a player count, the
// mean turns of a game, and the nanoseconds an observation when all players are expanded and when one is.
#include <fmt/format.h>

#include <algorithm>
#include <ctime>

#include "env/registry.hpp"
#include "env/trial_batch.hpp"
#include "memory/host_pages.hpp"

namespace lockstep {
namespace {

constexpr Index kGames = 128;  // the published batch, which does not fit a core's caches
constexpr Index kRounds = 5;

using Record = std::vector<std::byte>;

double thread_nanoseconds() {
  timespec now{};
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
  return 1e9 * static_cast<double>(now.tv_sec) + static_cast<double>(now.tv_nsec);
}

std::shared_ptr<const EnvSpec> task_with_every_option(Index players) {
  ConfigReader config(Document{"benchmark", {}}.with(
      {"env.id=Hanabi-v0", fmt::format("env.options.players={}", players),
       "env.options={belief: true, greedy_action: true, other_play: true, labels: true, own_hand_block: true}"}));
  EnvContext context;
  std::shared_ptr<const EnvSpec> env_spec = read_env_spec(config, {context});
  config.finish();
  return env_spec;
}

// Plays a card if the labels say that it will score, so that games are as long as a trained player's.
Index careful_action(const Spaces& spaces, std::span<const std::byte> seen, Random& random) {
  const Index hand = spaces.observations[1].shape.front();
  const std::span<const std::byte> labels = seen.subspan(spaces.entry_offset(1), hand);
  while (true) {
    const Index action = random.below(spaces.actions[0].size);
    const bool fails = action >= hand && action < 2 * hand && labels[action - hand] != std::byte{0};
    if (seen[spaces.mask_offset(0) + action] != std::byte{0} && !fails) return action;
  }
}

std::vector<Record> play_games(const EnvSpec& env_spec) {
  const Spaces& spaces = env_spec.spaces();
  TrialBatch batch(env_spec, {0, 1});
  const StepBuffers& buffers = batch.buffers();
  batch.reset(1);
  Random random(1, Purpose::kActions, 0, 0);
  std::vector<Record> games;
  while (std::ssize(games) < kGames) {
    for (Index seat = 0; seat < spaces.players; ++seat) {
      const std::span<const std::byte> seen = buffers.observations.subspan(seat * spaces.record_bytes());
      buffers.actions[seat] = static_cast<float>(careful_action(spaces, seen, random));
      buffers.greedy_actions[seat] = static_cast<float>(careful_action(spaces, seen, random));
    }
    batch.environment().send({0, 1});
    batch.environment().receive({0, 1});
    if (buffers.terminated[0] != 0)
      batch.environment().encode_episode(0, games.emplace_back(env_spec.episode_codec()->encoded_bytes()));
  }
  return games;
}

// Rows go turn by turn, as a recurrent learner wants them, so one game's are far apart.
double nanoseconds_an_observation(const EnvSpec& env_spec, const std::vector<Record>& games, Index players) {
  const EpisodeCodec& records = *env_spec.episode_codec();
  std::vector<std::vector<Index>> rows(games.size());
  Index total = 0;
  for (Index turn = 0; turn < records.longest_episode(); ++turn) {
    for (Index game = 0; game < kGames; ++game) {
      if (turn >= records.length(games[game])) continue;
      rows[game].push_back(total);
      total += players;
    }
  }
  const HostPages observations(total * env_spec.spaces().record_bytes());  // as in a learner's arena
  std::vector<float> actions(total);
  std::vector<float> rewards(total);
  std::array<double, kRounds> times{};
  for (double& time : times) {
    const double start = thread_nanoseconds();
    for (Index game = 0; game < kGames; ++game)
      records.expand(games[game], {{0, players}, rows[game], observations.bytes(), actions, rewards});
    time = thread_nanoseconds() - start;
  }
  return std::ranges::min(times) / static_cast<double>(total);
}

void measure(Index players) {
  const std::shared_ptr<const EnvSpec> env_spec = task_with_every_option(players);
  const std::vector<Record> games = play_games(*env_spec);
  Index turns = 0;
  for (const Record& game : games) turns += env_spec->episode_codec()->length(game);
  fmt::print("{} {} {:.0f} {:.0f}\n", players, turns / kGames, nanoseconds_an_observation(*env_spec, games, players),
             nanoseconds_an_observation(*env_spec, games, 1));
}

}  // namespace
}  // namespace lockstep

int main() {
  for (lockstep::Index players = 2; players <= 5; ++players) lockstep::measure(players);
}
