#pragma once

#include "env/builtin/hanabi/encoder.hpp"
#include "env/environment.hpp"

namespace lockstep::hanabi {

// A game as bytes: the turns taken, each player's colouring, the deck, and each turn's action and (with
// greedy_action) greedy action. The record of an unfinished game is the state of its slot.
class Records final : public EpisodeCodec {
 public:
  explicit Records(const Options& options);

  const Encoder& encoder() const { return encoder_; }

  Bytes record_bytes() const override { return turn_offset(options_.variant.longest_game()); }
  Index longest_episode() const override;
  Index length(std::span<const std::byte> record) const override;
  void expand(std::span<const std::byte> record, const Expansion& target) const override;

  // Starts the record of a new game.
  void deal(Random& random, bool training, std::span<std::byte> record) const;
  void append(Index action, Index greedy_action, std::span<std::byte> record) const;
  // The table after the turns of a game that is under way.
  Table restore(std::span<const std::byte> record, bool training) const;

 private:
  Bytes deck_offset() const { return 1 + options_.variant.players; }
  Bytes turn_offset(Index turn) const {
    return deck_offset() + options_.variant.deck_size() + turn * (options_.greedy_action ? 2 : 1);
  }
  Index turns_in(std::span<const std::byte> record, Index maximum) const;
  Table first_table(std::span<const std::byte> record, bool training) const;
  float replay_turn(std::span<const std::byte> record, Table& table) const;
  void check_room(const Expansion& target, Index turns) const;

  Options options_;
  Encoder encoder_;
  Deck sorted_deck_;
};

}  // namespace lockstep::hanabi
