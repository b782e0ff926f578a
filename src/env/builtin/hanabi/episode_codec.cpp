#include "env/builtin/hanabi/episode_codec.hpp"

#include <algorithm>

#include "core/error.hpp"

namespace lockstep::hanabi {
namespace {

Index number_at(std::span<const std::byte> game, Bytes offset) { return std::to_integer<Index>(game[offset]); }

template <class... Args>
[[noreturn]] void damaged(fmt::format_string<Args...> format, Args&&... args) {
  fail("the record of a Hanabi game is damaged, or was made with other env.options: {}",
       fmt::format(format, std::forward<Args>(args)...));
}

}  // namespace

GameCodec::GameCodec(const Options& options)
    : options_(options), encoder_(options), sorted_deck_(options.variant.sorted_deck()) {}

Index GameCodec::longest_episode() const {
  const Index longest = options_.variant.longest_game();
  return options_.max_turns > 0 ? std::min(options_.max_turns, longest) : longest;
}

Index GameCodec::turns_in(std::span<const std::byte> game, Index maximum) const {
  if (std::ssize(game) != encoded_bytes()) damaged("it has {} bytes, not {}", game.size(), encoded_bytes());
  const Index turns = number_at(game, 0);
  if (turns > maximum) damaged("it has {} turns, and no game has over {}", turns, maximum);
  return turns;
}

Index GameCodec::length(std::span<const std::byte> game) const { return turns_in(game, longest_episode()); }

void GameCodec::deal(Random& random, bool training, std::span<std::byte> game) const {
  const Variant& variant = options_.variant;
  std::ranges::fill(game, std::byte{0});
  const std::span<std::byte> deck = game.subspan(deck_offset(), variant.deck_size());
  for (Index i = 0; i < std::ssize(deck); ++i) {
    deck[i] = std::byte{sorted_deck_[i]};
    std::swap(deck[i], deck[random.below(i + 1)]);
  }
  if (!options_.other_play || !training) return;
  const Index sees_true_colours = random.below(variant.players);
  for (Index seat = 0; seat < variant.players; ++seat) {
    if (seat == sees_true_colours) continue;
    game[1 + seat] = static_cast<std::byte>(random.below(Colouring::count(variant.colours)));
  }
}

void GameCodec::append(Index action, Index greedy_action, std::span<std::byte> game) const {
  const Index turn = number_at(game, 0);
  game[0] = static_cast<std::byte>(turn + 1);
  game[turn_offset(turn)] = static_cast<std::byte>(action);
  if (options_.greedy_action) game[turn_offset(turn) + 1] = static_cast<std::byte>(greedy_action);
}

Table GameCodec::first_table(std::span<const std::byte> game, bool training) const {
  const Variant& variant = options_.variant;
  Deck deck{};
  std::array<std::uint8_t, kMaxColours * kRanks> copies{};
  for (Index i = 0; i < variant.deck_size(); ++i) {
    const auto card = std::to_integer<Card>(game[deck_offset() + i]);
    if (card >= variant.card_kinds() || ++copies[card] > kCopiesOfRank[rank_of(card)])
      damaged("card {} is one too many for its deck", card);
    deck[i] = card;
  }
  Table table{Game(variant, deck, training ? options_.max_turns : 0)};
  const Index colourings = options_.other_play && training ? Colouring::count(variant.colours) : 1;
  for (Index seat = 0; seat < variant.players; ++seat) {
    const Index number = number_at(game, 1 + seat);
    if (number >= colourings) damaged("player {} has colour permutation {} of {}", seat, number, colourings);
    table.colourings[seat] = Colouring(variant.colours, number);
  }
  return table;
}

float GameCodec::play_turn(std::span<const std::byte> game, Table& table) const {
  const Index turn = table.game.turns();
  const auto legal_action = [&](Bytes offset) {
    const Index action = number_at(game, offset);
    if (!table.allows(action)) damaged("action {} is not legal at turn {}", action, turn);
    return action;
  };
  if (options_.greedy_action) table.show_greedy(legal_action(turn_offset(turn) + 1));
  return table.take(legal_action(turn_offset(turn)));
}

Table GameCodec::restore(std::span<const std::byte> game, bool training) const {
  const Index turns = turns_in(game, options_.variant.longest_game());
  Table table = first_table(game, training);
  while (table.game.turns() < turns) play_turn(game, table);
  if (table.game.is_over()) damaged("the game should be under way, and is over after its {} turns", turns);
  return table;
}

void GameCodec::check_fits(const Expansion& target, Index turns) const {
  const Range players = target.players;
  if (players.first < 0 || players.count < 0 || players.end() > options_.variant.players) {
    fail("players {} to {} cannot be expanded from a Hanabi game of {}", players.first, players.end() - 1,
         options_.variant.players);
  }
  if (std::ssize(target.rows) < turns)
    fail("a Hanabi game of {} turns was given rows for {}", turns, target.rows.size());
  const Index limits = std::min({std::ssize(target.observations) / encoder_.record_bytes(), std::ssize(target.actions),
                                 std::ssize(target.rewards)});
  for (const Index row : target.rows.first(turns)) {
    if (row < 0 || row > limits - players.count)
      fail("a Hanabi game cannot be expanded at row {} of buffers that have {}", row, limits);
  }
}

void GameCodec::expand(std::span<const std::byte> game, const Expansion& target) const {
  const Index turns = length(game);
  if (turns == 0) return;
  check_fits(target, turns);
  Table table = first_table(game, true);
  for (Index turn = 0; turn < turns; ++turn) {
    const Index row = target.rows[turn];
    for (Index i = 0; i < target.players.count; ++i) {
      const Index seat = target.players.first + i;
      if (turn + 1 < turns) encoder_.prefetch(target.observations, target.rows[turn + 1] + i);
      encoder_.encode(table, seat, target.observations, row + i);
      const Index action = seat == table.game.mover() ? number_at(game, turn_offset(turn)) : options_.variant.no_op();
      target.actions[row + i] = static_cast<float>(action);
    }
    std::ranges::fill(target.rewards.subspan(row, target.players.count), play_turn(game, table));
  }
  if (!table.game.is_over()) damaged("the game is not over after its {} turns", turns);
}

}  // namespace lockstep::hanabi
