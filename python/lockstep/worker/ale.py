"""Atari games in ale-py's vector environment, with the preprocessing that published scores use."""

from __future__ import annotations

from typing import Any

import numpy as np
from ale_py import Action, roms
from ale_py.vector_env import AtariVectorEnv

from .observations import Array, Refusal
from .pools import SET_BY_LOCKSTEP, Info, Row, SameStepPool, Step, refuse_options

SET_HERE = SET_BY_LOCKSTEP | {
    "autoreset_mode": "every mode would give the same transitions",
    "life_loss_info": "use env.options.episodic_life",
    "reward_clipping": "use algorithm.clip_rewards, which leaves the reported scores raw",
}


class AlePool(SameStepPool):
    """Lives are counted here, because ale-py's own episodic_life restarts the whole game."""

    def __init__(self, game: str, options: dict[str, Any], count: int) -> None:
        refuse_options(options, SET_HERE)
        if game not in roms.get_all_rom_ids():
            raise Refusal(f"ale-py has no game {game!r}; its names are written like pong and ms_pacman")
        options = {"num_threads": 1} | options
        self.counts_lives = options.pop("episodic_life", True)
        super().__init__(AtariVectorEnv(game, count, autoreset_mode="SameStep", reward_clipping=False, **options))
        self.stacks_frames = self.env.single_observation_space.shape[0] > 1
        buttons = self.env.ale.get_action_set()
        fires = options.get("use_fire_reset", True) and not self.env.continuous and Action.FIRE in buttons
        self.fire = buttons.index(Action.FIRE) if fires else None

    def reset(self, seeds: list[int]) -> tuple[Any, Info]:
        observations, info = self.env.reset(seed=np.array(seeds))
        self.lives = info["lives"]
        self.lost_life = np.zeros(len(seeds), bool)
        return observations, info

    def step(self, actions: Array) -> Step:
        if self.fire is not None:
            actions[self.lost_life] = self.fire  # Breakout waits for it after each life
        step = super().step(actions)
        if not self.counts_lives:
            return step
        # Some games show no lives for a few frames before they end.
        lives = step.info["lives"]
        self.lost_life = (lives < self.lives) & (lives > 0) & ~(step.terminated | step.truncated)
        self.lives = lives
        return step._replace(terminated=step.terminated | self.lost_life)

    def ending(self, step: Step, number: int) -> Row:
        return Row(step.observations, step.info, number) if self.lost_life[number] else super().ending(step, number)

    def game_goes_on(self, step: Step, number: int) -> bool:
        return bool(self.lost_life[number])
