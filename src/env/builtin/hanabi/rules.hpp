#pragma once

#include <array>
#include <cstdint>
#include <span>

#include "core/types.hpp"

namespace lockstep::hanabi {

inline constexpr Index kMaxPlayers = 5;
inline constexpr Index kMaxColours = 5;
inline constexpr Index kLargestHand = 5;
inline constexpr Index kRanks = 5;
inline constexpr std::array<std::uint8_t, kRanks> kCopiesOfRank = {3, 2, 2, 2, 1};
inline constexpr Index kCardsOfAColour = 10;

using Card = std::uint8_t;  // kRanks * colour + rank
using Deck = std::array<Card, kMaxColours * kCardsOfAColour>;

constexpr Index colour_of(Card card) { return card / kRanks; }
constexpr Index rank_of(Card card) { return card % kRanks; }

struct Move {
  enum class Kind : std::uint8_t { kPlay, kDiscard, kHintColour, kHintRank };  // in the observation's order

  Kind kind = Kind::kPlay;
  Index value = 0;        // a slot of the mover's hand, a colour or a rank
  Index seats_ahead = 0;  // of the player who gets a hint

  bool is_hint() const { return kind >= Kind::kHintColour; }
};

struct Variant {
  Index players = 0;
  Index colours = 0;
  Index hand_size = 0;
  Index tokens = 0;
  Index lives = 0;

  static Variant full(Index players) { return {players, 5, players <= 3 ? 5 : 4, 8, 3}; }
  static Variant small(Index players) { return {players, 2, 2, 3, 1}; }

  Index card_kinds() const { return colours * kRanks; }
  Index deck_size() const { return colours * kCardsOfAColour; }
  Index cards_to_draw() const { return deck_size() - players * hand_size; }
  // Every draw but the last wins back a hint, and then each player has one more turn.
  Index longest_game() const { return 2 * cards_to_draw() - 1 + tokens + players; }
  Deck sorted_deck() const;

  // Action ids are discards, plays, colour hints, rank hints, and last the no-op.
  Index first_colour_hint() const { return 2 * hand_size; }
  Index first_rank_hint() const { return first_colour_hint() + (players - 1) * colours; }
  Index no_op() const { return first_rank_hint() + (players - 1) * kRanks; }
  Move move_of(Index action) const;  // of an id below no_op()
};

// A move and what came of it.
struct Event {
  bool happened = false;
  Move move;
  Index mover = 0;
  std::uint8_t matched_slots = 0;  // a bit each
  Card card = 0;
  bool scored = false;
  bool gained_token = false;  // by completing a pile
};

// A card in a hand, with what hints have told its holder.
struct HeldCard {
  Card card = 0;
  std::uint8_t possible_colours = 0;  // a bit each
  std::uint8_t possible_ranks = 0;
  bool colour_hinted = false;
  bool rank_hinted = false;
};

// The state of one game. It is plain data, so that it can live in an arena.
class Game {
 public:
  // Deals from the front of `deck`. A game that reaches `turn_limit` is lost; 0 is no limit.
  Game(const Variant& variant, const Deck& deck, Index turn_limit);

  const Variant& variant() const { return variant_; }
  Index turns() const { return turns_; }
  Index mover() const { return mover_; }
  Index seat_after(Index seat, Index seats) const {
    return seat + seats - (seat + seats >= variant_.players ? variant_.players : 0);
  }
  std::span<const HeldCard> hand(Index seat) const { return std::span(hands_[seat]).first(hand_sizes_[seat]); }
  Index cards_left() const { return variant_.deck_size() - drawn_; }
  Index tokens() const { return tokens_; }
  Index lives() const { return lives_; }
  Index pile(Index colour) const { return piles_[colour]; }
  Index discarded(Card card) const { return discarded_[card]; }
  const Event& last_event() const { return last_event_; }

  bool is_lost() const { return lives_ == 0 || (turn_limit_ > 0 && turns_ == turn_limit_); }
  bool is_perfect() const { return score() == variant_.card_kinds(); }
  bool is_over() const { return is_lost() || is_perfect() || closing_turns_ == variant_.players; }
  Index score() const { return is_lost() ? 0 : played_; }

  bool may_discard() const { return tokens_ < variant_.tokens; }
  bool may_hint() const { return tokens_ > 0; }
  bool is_legal(const Move& move) const;
  // These two take a legal move.
  Event foresee(const Move& move) const;
  void apply(const Move& move);

 private:
  std::uint8_t slots_matching(const Move& hint) const;
  void give_hint(const Event& event);
  void lay_down(const Event& event);
  void draw(Index seat);

  Variant variant_;
  Deck deck_;
  Index turn_limit_;
  Index tokens_;
  Index lives_;
  Index turns_ = 0;
  Index closing_turns_ = 0;  // those begun with an empty deck
  Index mover_ = 0;
  Index drawn_ = 0;
  Index played_ = 0;
  std::array<std::array<HeldCard, kLargestHand>, kMaxPlayers> hands_{};  // oldest card first
  std::array<std::uint8_t, kMaxPlayers> hand_sizes_{};
  std::array<std::uint8_t, kMaxColours> piles_{};
  std::array<std::uint8_t, kMaxColours * kRanks> discarded_{};
  Event last_event_;
};

}  // namespace lockstep::hanabi
