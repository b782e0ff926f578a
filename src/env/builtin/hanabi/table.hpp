#pragma once

#include "env/builtin/hanabi/colouring.hpp"

namespace lockstep::hanabi {

// A game with its players at it: each names colours in its own way, and all are shown the mover's greedy action.
// Acting, resuming and expanding a stored game all go through this, which is why they agree.
struct Table {
  Game game;
  std::array<Colouring, kMaxPlayers> colourings{};
  Event greedy_event{};

  // Actions are ids in the mover's colours.
  bool allows(Index action) const {
    return action >= 0 && action < game.variant().no_op() && game.is_legal(move_of(action));
  }

  void show_greedy(Index action) { greedy_event = game.foresee(move_of(action)); }

  // Returns the reward.
  float take(Index action) {
    const Index before = game.score();
    game.apply(move_of(action));
    return static_cast<float>(game.score() - before);
  }

  Move move_of(Index action) const {
    Move move = game.variant().move_of(action);
    if (move.kind == Move::Kind::kHintColour) move.value = colourings[game.mover()].true_colour(move.value);
    return move;
  }
};

}  // namespace lockstep::hanabi
