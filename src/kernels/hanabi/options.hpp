#pragma once

#include "kernels/hanabi/rules.hpp"

namespace lockstep::hanabi {

// The keys of env.options, which docs/reference/hanabi.md explains.
struct Options {
  Variant variant;
  bool belief = false;
  bool greedy_action = false;
  bool other_play = false;
  bool labels = false;
  bool own_hand_block = false;
  Index max_turns = 0;  // 0 for none
};

}  // namespace lockstep::hanabi
