#include "env/builtin/hanabi/encoder.hpp"

#include <algorithm>
#include <cstring>

namespace lockstep::hanabi {
namespace {

enum Label : std::uint8_t { kPlayable, kAlreadyPlayed, kTooHigh, kLabelClasses };

constexpr Index kMoveKinds = 4;
constexpr std::array<Index, kRanks> kCardsBelowRank = {0, 3, 5, 7, 9};

// A byte for each kind of card, padded so that loops over it are whole vector instructions.
using PerCard = std::array<std::uint8_t, 32>;

// For each set of colours (or ranks), 0xFF at the cards that have one of them.
constexpr std::array<PerCard, 32> cards_in_sets(Index (*attribute)(Card)) {
  std::array<PerCard, 32> cards{};
  for (Index set = 0; set < std::ssize(cards); ++set) {
    for (Card card = 0; card < kMaxColours * kRanks; ++card) cards[set][card] = (set >> attribute(card) & 1) * 0xFF;
  }
  return cards;
}
constexpr std::array kCardsOfColours = cards_in_sets(colour_of);
constexpr std::array kCardsOfRanks = cards_in_sets(rank_of);

Encoder::Sections sections_of(const Options& options) {
  const Variant& variant = options.variant;
  const Index hand = variant.hand_size * variant.card_kinds();
  const Index values = variant.colours + kRanks;
  const Index event = 2 * variant.players + kMoveKinds + values + 2 * variant.hand_size + variant.card_kinds() + 2;
  Encoder::Sections at{};
  at.hands = options.own_hand_block ? hand : 0;
  at.board = at.hands + (variant.players - 1) * hand + variant.players;
  at.discards = at.board + variant.cards_to_draw() + variant.card_kinds() + variant.tokens + variant.lives;
  at.last_action = at.discards + variant.deck_size();
  at.knowledge = at.last_action + event;
  at.greedy_action = at.knowledge + variant.players * variant.hand_size * (variant.card_kinds() + values);
  at.end = at.greedy_action + (options.greedy_action ? event : 0);
  return at;
}

Spaces spaces_for(const Options& options, Index inputs) {
  Spaces spaces{{{"obs", options.belief ? DType::kFloat32 : DType::kUInt8, {inputs}}},
                {{.name = "action", .size = options.variant.no_op() + 1, .masked = true}},
                options.variant.players};
  if (options.labels) {
    spaces.observations.push_back({.name = "own_hand",
                                   .type = DType::kUInt8,
                                   .shape = {options.variant.hand_size},
                                   .label_classes = kLabelClasses});
  }
  return spaces;
}

// One player's view. Each section is written over zeros, as bytes or (with belief) as floats. The variant is a copy,
// which the compiler need not read again after every store of a byte.
class View {
 public:
  View(const Table& table, Index seat)
      : game_(table.game), variant_(table.game.variant()), colouring_(table.colourings[seat]), placement_(seat) {}

  template <class Input>
  void write_inputs(const Encoder::Sections& at, const Event& greedy_event, Input* inputs) const {
    write_hands(inputs + at.hands);
    write_board(inputs + at.board);
    write_discards(inputs + at.discards);
    write_event(game_.last_event(), inputs + at.last_action);
    write_knowledge(inputs + at.knowledge);
    if (at.end > at.greedy_action) write_event(greedy_event, inputs + at.greedy_action);
  }

  void write_labels(std::uint8_t* labels) const {
    labels[variant_.hand_size - 1] = kNoLabel;  // a hand is never more than one card short
    for (const HeldCard& held : game_.hand(placement_)) {
      const Index above = rank_of(held.card) - game_.pile(colour_of(held.card));
      *labels++ = above == 0 ? kPlayable : above < 0 ? kAlreadyPlayed : kTooHigh;
    }
  }

  void write_mask(std::uint8_t* legal) const {
    if (placement_ != game_.mover() || game_.is_over()) {
      legal[variant_.no_op()] = 1;
      return;
    }
    const Index held_cards = std::ssize(game_.hand(placement_));
    if (game_.may_discard()) std::fill_n(legal, held_cards, 1);
    std::fill_n(legal + variant_.hand_size, held_cards, 1);
    if (!game_.may_hint()) return;
    for (Index other = 0; other < variant_.players - 1; ++other) {
      for (const HeldCard& held : hand_ahead(other + 1)) {
        legal[variant_.first_colour_hint() + other * variant_.colours + colouring_.shown(colour_of(held.card))] = 1;
        legal[variant_.first_rank_hint() + other * kRanks + rank_of(held.card)] = 1;
      }
    }
  }

 private:
  std::span<const HeldCard> hand_ahead(Index seats) const { return game_.hand(game_.seat_after(placement_, seats)); }
  Index seats_to(Index seat) const { return seat - placement_ + (seat < placement_ ? variant_.players : 0); }

  template <class Input>
  void write_hands(Input* out) const {
    for (Index ahead = 1; ahead < variant_.players; ++ahead) {
      const std::span<const HeldCard> hand = hand_ahead(ahead);
      for (Index slot = 0; slot < std::ssize(hand); ++slot)
        out[slot * variant_.card_kinds() + colouring_.shown_card(hand[slot].card)] = 1;
      out += variant_.hand_size * variant_.card_kinds();
    }
    for (Index ahead = 0; ahead < variant_.players; ++ahead)
      out[ahead] = std::ssize(hand_ahead(ahead)) < variant_.hand_size;
  }

  template <class Input>
  void write_board(Input* out) const {
    std::fill_n(out, game_.cards_left(), Input{1});
    out += variant_.cards_to_draw();
    for (Index colour = 0; colour < variant_.colours; ++colour) {
      if (game_.pile(colour) > 0) out[colouring_.shown(colour) * kRanks + game_.pile(colour) - 1] = 1;
    }
    out += variant_.card_kinds();
    std::fill_n(out, game_.tokens(), Input{1});
    std::fill_n(out + variant_.tokens, game_.lives(), Input{1});
  }

  template <class Input>
  void write_discards(Input* out) const {
    for (Index colour = 0; colour < variant_.colours; ++colour) {
      Input* const cards = out + colouring_.shown(colour) * kCardsOfAColour;
      for (Index rank = 0; rank < kRanks; ++rank) {
        const Index discarded = game_.discarded(colour * kRanks + rank);
        for (Index copy = 0; copy < kCopiesOfRank[rank]; ++copy) cards[kCardsBelowRank[rank] + copy] = copy < discarded;
      }
    }
  }

  template <class Input>
  void write_event(const Event& event, Input* mover) const {
    if (!event.happened) return;
    Input* const kind = mover + variant_.players;
    Input* const target = kind + kMoveKinds;
    Input* const colour = target + variant_.players;
    Input* const rank = colour + variant_.colours;
    Input* const matched = rank + kRanks;
    Input* const position = matched + variant_.hand_size;
    Input* const card = position + variant_.hand_size;
    Input* const outcome = card + variant_.card_kinds();

    const Move& move = event.move;
    mover[seats_to(event.mover)] = 1;
    kind[static_cast<Index>(move.kind)] = 1;
    if (move.is_hint()) {
      target[seats_to(game_.seat_after(event.mover, move.seats_ahead))] = 1;
      (move.kind == Move::Kind::kHintColour ? colour[colouring_.shown(move.value)] : rank[move.value]) = 1;
      for (Index slot = 0; slot < variant_.hand_size; ++slot) matched[slot] = event.matched_slots >> slot & 1;
    } else {
      position[move.value] = 1;
      card[colouring_.shown_card(event.card)] = 1;
      outcome[0] = event.scored;
      outcome[1] = event.gained_token;
    }
  }

  // Copies of each card that are neither played nor discarded, in the colours shown.
  PerCard copies_in_play() const {
    PerCard copies{};
    for (Index colour = 0; colour < variant_.colours; ++colour) {
      for (Index rank = 0; rank < kRanks; ++rank) {
        copies[colouring_.shown(colour) * kRanks + rank] =
            kCopiesOfRank[rank] - game_.discarded(colour * kRanks + rank) - (rank < game_.pile(colour) ? 1 : 0);
      }
    }
    return copies;
  }

  void write_weights(const PerCard& weights, std::uint8_t* out) const {
    std::copy_n(weights.begin(), variant_.card_kinds(), out);
  }

  // The held card itself is possible and in play, so the total is never 0.
  void write_weights(const PerCard& weights, float* out) const {
    std::uint8_t total = 0;
    for (const std::uint8_t weight : weights) total += weight;
    std::array<float, std::tuple_size_v<PerCard>> shares;
    for (Index card = 0; card < std::ssize(shares); ++card)
      shares[card] = static_cast<float>(weights[card]) / static_cast<float>(total);
    std::copy_n(shares.begin(), variant_.card_kinds(), out);
  }

  template <class Input>
  void write_knowledge(Input* out) const {
    PerCard prior;
    if constexpr (std::is_same_v<Input, float>) {
      prior = copies_in_play();
    } else {
      prior.fill(1);
    }
    const Index slot_width = variant_.card_kinds() + variant_.colours + kRanks;
    for (Index ahead = 0; ahead < variant_.players; ++ahead) {
      Input* slot = out + ahead * variant_.hand_size * slot_width;
      for (const HeldCard& held : hand_ahead(ahead)) {
        const PerCard& by_colour = kCardsOfColours[colouring_.shown_set(held.possible_colours)];
        const PerCard& by_rank = kCardsOfRanks[held.possible_ranks];
        PerCard weights;
        for (Index card = 0; card < std::ssize(weights); ++card)
          weights[card] = prior[card] & by_colour[card] & by_rank[card];
        write_weights(weights, slot);
        slot[variant_.card_kinds() + colouring_.shown(colour_of(held.card))] = held.colour_hinted;
        slot[variant_.card_kinds() + variant_.colours + rank_of(held.card)] = held.rank_hinted;
        slot += slot_width;
      }
    }
  }

  const Game& game_;
  Variant variant_;
  const Colouring& colouring_;
  Index placement_;
};

}  // namespace

Encoder::Encoder(const Options& options)
    : options_(options),
      sections_(sections_of(options)),
      spaces_(spaces_for(options, sections_.end)),
      labels_offset_(spaces_.entry_offset(1)),
      mask_offset_(spaces_.mask_offset(0)),
      record_bytes_(spaces_.record_bytes()) {}

void Encoder::encode(const Table& table, Index seat, std::span<std::byte> records, Index row) const {
  auto* const record = reinterpret_cast<std::uint8_t*>(&records[row * record_bytes_]);
  std::memset(record, 0, record_bytes_);
  const View view(table, seat);
  if (options_.belief) {
    view.write_inputs(sections_, table.greedy_event, reinterpret_cast<float*>(record));
  } else {
    view.write_inputs(sections_, table.greedy_event, record);
  }
  if (options_.labels) view.write_labels(record + labels_offset_);
  view.write_mask(record + mask_offset_);
}

void Encoder::prefetch(std::span<std::byte> records, Index row) const {
  constexpr Bytes kCacheLine = 64;
  for (Bytes offset = 0; offset < record_bytes_; offset += kCacheLine)
    __builtin_prefetch(&records[row * record_bytes_ + offset], 1, 2);
}

}  // namespace lockstep::hanabi
