#pragma once

#include "env/builtin/hanabi/encoder.hpp"
#include "env/environment.hpp"

namespace lockstep::hanabi {

// A game as bytes: the turns taken, each player's colouring, the deck, and each turn's action and (with
// greedy_action) greedy action. An unfinished game is the state of its slot.
class GameCodec final : public EpisodeCodec {
 public:
  explicit GameCodec(const Options& options);

  const Encoder& encoder() const { return encoder_; }

  Bytes encoded_bytes() const override { return turn_offset(options_.variant.longest_game()); }
  Index longest_episode() const override;
  Index length(std::span<const std::byte> game) const override;
  void expand(std::span<const std::byte> game, const Expansion& target) const override;

  // Starts the encoding of a new game.
  void deal(Random& random, bool training, std::span<std::byte> game) const;
  void append(Index action, Index greedy_action, std::span<std::byte> game) const;
  // The table after the turns of a game that is under way.
  Table restore(std::span<const std::byte> game, bool training) const;

 private:
  Bytes deck_offset() const { return 1 + options_.variant.players; }
  Bytes turn_offset(Index turn) const {
    return deck_offset() + options_.variant.deck_size() + turn * (options_.greedy_action ? 2 : 1);
  }
  Index turns_in(std::span<const std::byte> game, Index maximum) const;
  Table first_table(std::span<const std::byte> game, bool training) const;
  float play_turn(std::span<const std::byte> game, Table& table) const;
  void check_fits(const Expansion& target, Index turns) const;

  Options options_;
  Encoder encoder_;
  Deck sorted_deck_;
};

}  // namespace lockstep::hanabi
