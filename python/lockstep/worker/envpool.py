"""EnvPool's tasks: Atari, MuJoCo, DeepMind Control and the rest."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import envpool
import numpy as np

from .observations import Array, Refusal
from .pools import SET_BY_LOCKSTEP, Info, Pool, Row, Step, refuse_options

SET_HERE = SET_BY_LOCKSTEP | {
    "env_seed": "use seed",
    "max_num_players": "a slot has one player",
    "reward_clip": "use algorithm.clip_rewards, which leaves the reported scores raw",
}


class EnvPool(Pool):
    def __init__(self, task: str, options: dict[str, Any], count: int) -> None:
        refuse_options(options, SET_HERE)
        if task not in envpool.list_all_envs():
            raise Refusal(f"EnvPool has no task {task!r}; envpool.list_all_envs() names them, such as Pong-v5")
        config = envpool.make_spec(task, **options).config._asdict()
        if config["max_num_players"] > 1:
            raise Refusal(f"{task} has several players to an environment, which is not supported")
        is_doom = "use_combined_action" in config
        self.is_atari = "episodic_life" in config and not is_doom
        self.task = task
        self.options = {"num_threads": 1} | ({"episodic_life": True} if self.is_atari else {}) | options
        if is_doom:
            self.prepare_doom(options, config["stack_num"])
        elif self.is_atari:  # frames in colour are joined along their channels
            self.stacks_frames = config["gray_scale"] and config["stack_num"] > 1
        else:
            self.stacks_frames = config.get("frame_stack", 1) > 1 and not config.get("from_pixels")
        self.make([0] * count)

    def prepare_doom(self, options: dict[str, Any], frames: int) -> None:
        if not options.get("use_combined_action", True):
            raise Refusal(
                "without env.options.use_combined_action, ViZDoom's actions are numbers above 0, each of which presses "
                "its button; leave the option out"
            )
        self.options["use_combined_action"] = True
        self.note = "An action is one choice among the combinations of ViZDoom's buttons (use_combined_action)."
        channels = envpool.make_spec(self.task, **self.options).gymnasium_observation_space.shape[0]
        self.stacks_frames = channels == frames > 1
        Path("_vizdoom").mkdir(exist_ok=True)  # games that start side by side would race to make it, and one would fail

    def make(self, seeds: list[int]) -> None:
        self.env = None  # so that two are never in memory
        self.env = envpool.make(self.task, "gymnasium", num_envs=len(seeds), seed=seeds, **self.options)
        self.unused_seeds: list[int] | None = seeds

    def reset(self, seeds: list[int]) -> tuple[Any, Info]:
        if seeds != self.unused_seeds:  # a pool takes seeds only when it is made
            self.make(seeds)
        self.unused_seeds = None
        observations, info = self.env.reset()
        return observations, info

    def step(self, actions: Array) -> Step:
        self.last_actions = actions
        return super().step(actions)

    def game_goes_on(self, step: Step, number: int) -> bool:
        return self.is_atari and not (step.info["terminated"][number] or step.truncated[number])

    def restart(self, step: Step, ended: list[int]) -> list[Row]:
        # Their next step restarts them. reset() would also abandon a game in which only a life was lost.
        observations, *_, info = self.env.step(self.last_actions[ended], np.array(ended, np.int32))
        return [Row(observations, info, row) for row in range(len(ended))]
