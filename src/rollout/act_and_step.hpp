#pragma once

#include "rollout/vector_env.hpp"

namespace lockstep {

// Takes `steps` steps of every slot on the host. Each stage is called with a group of slots and a step: `start` queues
// its actions, `send` gives them to the environments, and `receive` takes what came of them. The order of the calls of
// one stage is always the same, and only that between stages depends on what can overlap.
template <class Start, class Send, class Receive>
void act_and_step(Device& device, const VectorEnv& envs, Index steps, Start start, Send send, Receive receive) {
  const Index groups = envs.groups();
  const auto act = [&](Index group, Index step) {
    start(group, step);
    device.synchronize();
    send(group, step);
  };
  if (!envs.overlaps()) {
    for (Index step = 0; step < steps; ++step) {
      envs.check_before_step();
      for (Index group = 0; group < groups; ++group) act(group, step);
      for (Index group = 0; group < groups; ++group) receive(group, step);
    }
    return;
  }

  if (!envs.has_workers()) {
    // This thread steps one half while the device acts for the other.
    start(0, 0);
    for (Index turn = 0; turn < 2 * steps; ++turn) {
      device.synchronize();
      if (turn + 1 < 2 * steps) start((turn + 1) % 2, (turn + 1) / 2);
      envs.check_before_step();
      send(turn % 2, turn / 2);
      receive(turn % 2, turn / 2);
    }
    return;
  }

  // A half is sent again before the other is awaited, so the workers find their next step waiting.
  envs.check_before_step();
  act(0, 0);
  act(1, 0);
  for (Index step = 1; step < steps; ++step) {
    receive(0, step - 1);
    try {
      envs.check_before_step();
    } catch (...) {
      receive(1, step - 1);  // a checkpoint may follow, for which no step can be under way
      throw;
    }
    act(0, step);
    receive(1, step - 1);
    act(1, step);
  }
  receive(0, steps - 1);
  receive(1, steps - 1);
}

}  // namespace lockstep
