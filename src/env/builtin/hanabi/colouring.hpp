#pragma once

#include <algorithm>

#include "env/builtin/hanabi/rules.hpp"

namespace lockstep::hanabi {

// The permutation through which one player sees the colours.
class Colouring {
 public:
  static constexpr Index count(Index colours) { return colours == 0 ? 1 : colours * count(colours - 1); }

  Colouring() = default;
  // Permutations are numbered in dictionary order, so 0 shows the true colours.
  Colouring(Index colours, Index number) {
    for (Index colour = 0; colour < colours; ++colour) {
      const Index tails = count(colours - colour - 1);
      std::uint8_t* const chosen = &shown_[colour + number / tails];
      std::rotate(&shown_[colour], chosen, chosen + 1);
      number %= tails;
    }
  }

  Index shown(Index colour) const { return shown_[colour]; }
  Index shown_card(Card card) const { return kRanks * shown(colour_of(card)) + rank_of(card); }
  // Of a set of colours, a bit each.
  Index shown_set(Index colours) const {
    Index set = 0;
    for (Index colour = 0; colour < kMaxColours; ++colour) set |= (colours >> colour & 1) << shown(colour);
    return set;
  }
  Index true_colour(Index shown_colour) const { return std::ranges::find(shown_, shown_colour) - shown_.begin(); }

 private:
  std::array<std::uint8_t, kMaxColours> shown_ = {0, 1, 2, 3, 4};
};

}  // namespace lockstep::hanabi
