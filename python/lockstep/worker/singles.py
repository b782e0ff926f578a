"""Slots that each hold a Gymnasium environment of their own."""

from __future__ import annotations

import contextlib
from typing import Any

import gymnasium
import numpy as np
from gymnasium import wrappers

from . import factories
from .agents import JointEnv
from .config import EnvConfig
from .exchange import Exchange
from .layers import Samplers, curricula_of, layers_of
from .observations import Array, notes_on_left_out
from .slots import Info, Slots, seed_globals

Env = gymnasium.Env[Any, Any]

KEEP_OBSERVATIONS = (
    gymnasium.ActionWrapper,
    gymnasium.RewardWrapper,
    wrappers.OrderEnforcing,
    wrappers.PassiveEnvChecker,
    wrappers.RecordEpisodeStatistics,
    wrappers.TimeLimit,
)


def stacks_frames(env: Env) -> bool:
    """A wrapper that changes a stack, or skips steps, may leave it with no frame in common with the one before."""
    while isinstance(env, KEEP_OBSERVATIONS):
        env = env.env
    return isinstance(env, wrappers.FrameStackObservation)


def attribute(env: Env, name: str) -> Any:
    with contextlib.suppress(AttributeError):
        return env.get_wrapper_attr(name)
    return None


class SingleSlots(Slots):
    def __init__(self, exchange: Exchange, config: EnvConfig, description: Any, numbers: list[int]) -> None:
        super().__init__(exchange, config, description, numbers)
        self.envs: list[Env] = []
        self.samplers: list[Samplers] = []
        self.mask_methods: list[Any] = []

    def make_one(self) -> Env:
        if self.config.family in ("python", "pettingzoo"):
            return factories.make_single(self.config)
        return gymnasium.make(self.config.id, **self.config.options())

    def make(self, slots: range) -> None:
        for slot in slots:
            self.exchange.current_slot[0] = slot
            seed_globals(self.numbers[slot])
            with self.blaming_config("making the environment"):
                self.envs.append(self.make_one())
            with self.blaming_config("applying env.wrappers"):
                self.replace_normalizers(self.envs[slot])
                for wrapper in [] if isinstance(self.envs[slot], JointEnv) else self.config.wrappers():
                    self.envs[slot] = factories.wrap(self.envs[slot], wrapper, "gymnasium.wrappers")
                    self.replace_normalizers(self.envs[slot])
                self.samplers.append(Samplers(layers_of(self.envs[slot])))
            self.layers = layers_of(self.envs[0])
            self.curricula += curricula_of(self.envs[slot])
            self.examine(slot)
        self.find_records()

    def examine(self, slot: int) -> None:
        env = self.envs[slot]
        self.read_actions(env.action_space)
        # Only a reset shows whether info has a mask, and many simulators take their memory at the first one.
        self.start = self.seeded_reset(slot, 0)
        setting = "standard" if isinstance(env, JointEnv) else self.config.mask  # it joins its agents' masks in info
        self.read_observations(
            env.observation_space, lambda name: attribute(env, name) is not None, self.start[1], setting
        )
        self.mask_methods.append(attribute(env, self.mask_source.name) if self.mask_source else None)
        found = self.spaces_found(self.mask_source is not None, stacks_frames(env))
        self.agree_on(env.describe_agents(found) if isinstance(env, JointEnv) else found)
        if isinstance(env, JointEnv) and self.exchange.layout["agents"]:
            env.rewards, env.statuses, env.endings = self.exchange.agent_rows(slot)

    def notes(self) -> list[str]:
        env = self.envs[0]
        return env.notes() + notes_on_left_out(env.observation_space) if isinstance(env, JointEnv) else super().notes()

    def seeded_reset(self, slot: int, seed: int) -> tuple[Any, Info]:
        self.activity = "reset()"
        self.samplers[slot].seed(seed)
        return self.start_episode(slot, seed)

    def start_episode(self, slot: int, seed: int | None) -> tuple[Any, Info]:
        return self.envs[slot].reset() if seed is None else self.envs[slot].reset(seed=seed)

    def ask_for_mask(self, slot: int) -> Any:
        """It may also be a plain attribute."""
        assert self.mask_source is not None
        method = self.mask_methods[slot]
        return method() if callable(method) else attribute(self.envs[slot], self.mask_source.name)

    def last_start(self) -> tuple[Any, Info]:
        return self.start

    def trial_reset(self) -> None:
        seed_globals(0)
        self.start = self.seeded_reset(0, 0)

    def trial_step(self, row: Array) -> tuple[Any, bool, Info]:
        observation, _, terminated, truncated, info = self.envs[0].step(self.actions.each(row)[0])
        return observation, bool(terminated or truncated), info

    def reset(self, slots: range) -> None:
        for slot in slots:
            self.exchange.current_slot[0] = slot
            seed = int(self.exchange.seeds[slot])
            seed_globals(seed)
            self.publish(slot, *self.seeded_reset(slot, seed))

    def step(self, slots: range) -> None:
        shared = self.exchange
        actions = self.actions.each(shared.actions[slots.start : slots.stop])
        for row, slot in enumerate(slots):  # iterating over an array ends in an exception, which is slow
            shared.current_slot[0] = slot
            self.activity = "step()"
            observation, reward, terminated, truncated, info = self.envs[slot].step(actions[row])
            shared.rewards[slot] = reward.item() if isinstance(reward, np.ndarray) else float(reward)
            shared.terminated[slot] = terminated = bool(terminated)
            shared.truncated[slot] = truncated = bool(truncated)
            if self.info_totals:
                self.info_totals.add(info)
            if terminated or truncated:
                self.end_episode(slot, observation, info)
                self.activity = "reset()"
                observation, info = self.start_episode(slot, None)
            self.publish(slot, observation, info)

    def render(self, slot: int) -> Any:
        return self.envs[slot].render()

    def close(self) -> None:
        with contextlib.ExitStack() as stack:  # closes the rest even if one raises
            for env in self.envs:
                stack.callback(env.close)
