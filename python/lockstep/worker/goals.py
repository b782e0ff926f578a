"""Asks a goal environment what steps would have earned with other goals, and whether they would have ended."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator
from typing import Any, NoReturn

import gymnasium
import numpy as np
from gymnasium import spaces
from gymnasium.vector import VectorRewardWrapper

from .layers import Layers, owner_of
from .normalizers import is_bypassed
from .observations import Array, Entry, Keys, Refusal, assemble, leaves_of, name_of
from .trace import Trace

ACHIEVED, DESIRED = "achieved_goal", "desired_goal"
REWARD, TERMINATED = "compute_reward", "compute_terminated"
NEEDS_INFO = f"which is not kept for relabelled steps; put what it needs into {ACHIEVED} and {DESIRED}"


class NoInfo:
    """Stands for `info`, which no replay keeps. An empty dict would let info.get() give wrong rewards unnoticed."""

    def __init__(self, method: str) -> None:
        self.method = method

    def refuse(self, *_: object) -> NoReturn:
        raise Refusal(f"{self.method}() reads its info argument, {NEEDS_INFO}")

    __getitem__ = __contains__ = __iter__ = get = keys = values = items = refuse


class Goal:
    """The achieved or the desired one. As a row of floats it has its `entries` one after another."""

    def __init__(self, space: spaces.Space[Any], entries: list[Entry]) -> None:
        self.space = space
        self.entries = entries
        ends = np.cumsum([np.prod(entry.shape) for entry in entries]).tolist()
        places = zip(entries, map(slice, [0, *ends], ends), strict=True)
        by_keys = {entry.keys[1:]: (entry, columns) for entry, columns in places}
        self.leaves = [by_keys[keys] for keys, _ in leaves_of(space)]

    def decode(self, rows: Array) -> list[Array]:
        """A batch for each leaf of the space."""
        return [entry.decode(rows[:, columns]) for entry, columns in self.leaves]

    def batch(self, rows: Array) -> Any:
        return assemble(self.space, iter(self.decode(rows)))

    def each(self, rows: Array) -> Iterator[Any]:
        return (assemble(self.space, iter(leaves)) for leaves in zip(*self.decode(rows), strict=True))

    def row_of(self, observation: Any) -> Array:
        parts = [np.zeros((1, *entry.shape)) for entry in self.entries]
        for entry, part in zip(self.entries, parts, strict=True):
            entry.write(part, 0, observation)
        return np.concatenate(parts, axis=None)


class GoalMethod:
    """compute_reward or compute_terminated, which gets whole batches if it can take them."""

    def __init__(self, name: str, owner: Any, achieved: Goal, desired: Goal) -> None:
        self.name = name
        self.compute: Callable[..., Any] = getattr(owner, name)
        self.achieved = achieved
        self.desired = desired
        self.no_info = NoInfo(name)
        self.takes_batches: bool | None = None

    def __call__(self, achieved: Array, desired: Array) -> Array:
        if self.takes_batches is None:
            self.takes_batches = self.batch_agrees(achieved, desired)
        return self.at_once(achieved, desired) if self.takes_batches else self.one_by_one(achieved, desired)

    def at_once(self, achieved: Array, desired: Array) -> Array:
        answers = self.compute(self.achieved.batch(achieved), self.desired.batch(desired), self.no_info)
        return np.reshape(answers, len(achieved))

    def one_by_one(self, achieved: Array, desired: Array) -> Array:
        pairs = zip(self.achieved.each(achieved), self.desired.each(desired), strict=True)
        return np.array([np.asarray(self.compute(*pair, self.no_info)).item() for pair in pairs])

    def batch_agrees(self, achieved: Array, desired: Array) -> bool:
        # No side of a goal is as long as the batch, so that summing along the wrong axis shows.
        longest = max(side for entry in self.achieved.entries for side in (7, *entry.given_shape))
        rows = np.arange(longest + 1) % len(achieved)
        expected = self.one_by_one(achieved[rows], desired[rows])
        try:
            if np.allclose(self.at_once(achieved[rows], desired[rows]), expected):
                return True
            problem = "gives other rewards for a batch of goals than for each alone"
        except Exception as error:
            problem = f"cannot take a batch of goals ({type(error).__name__}: {error})"
        if self.name == REWARD:  # the other is seldom written for batches
            print(f"warning: {REWARD}() {problem}; it is called for each goal, which is slower", file=sys.stderr)
        return False


class Goals:
    def __init__(self, layers: Layers, owner: int, achieved: Goal, desired: Goal) -> None:
        self.achieved = achieved
        self.desired = desired
        self.owner = owner
        self.compute_reward = GoalMethod(REWARD, layers[owner], achieved, desired)
        ender = owner_of(layers, TERMINATED)
        self.compute_terminated = None if ender is None else GoalMethod(TERMINATED, layers[ender], achieved, desired)
        kinds = gymnasium.RewardWrapper, VectorRewardWrapper
        self.reward_wrappers = [one for one in layers[:owner][::-1] if isinstance(one, kinds) and not is_bypassed(one)]

    def rewards(self, achieved: Array, desired: Array) -> Array:
        rewards = self.compute_reward(achieved, desired)
        if not self.reward_wrappers:
            return rewards
        values, places = np.unique(np.asarray(rewards, np.float64), return_inverse=True)  # sparse ones have only two
        for wrapper in self.reward_wrappers:
            if isinstance(wrapper, VectorRewardWrapper):
                values = np.asarray(wrapper.rewards(values))
            else:
                values = np.ravel([wrapper.reward(value) for value in values])
        return values[places]

    def endings(self, achieved: Array, desired: Array) -> Array:
        assert self.compute_terminated is not None
        return self.compute_terminated(achieved, desired).astype(bool)

    def why_endings_are_kept(self, observation: Any) -> str:
        """Empty if they can be recomputed."""
        if self.compute_terminated is None:
            return f"there is no {TERMINATED}()"
        try:
            here, there = self.achieved.row_of(observation), self.desired.row_of(observation)
            with np.errstate(all="ignore"):  # far away may be out of an integer's range
                achieved, desired = np.array([here, there, here, there + 1000]), np.array([here, there, there, there])
                ends = self.compute_terminated.one_by_one(achieved, desired)
        except Refusal:
            return f"{TERMINATED}() reads info"
        except Exception as error:
            return f"{TERMINATED}() raises {type(error).__name__}"
        return "" if ends.any() else f"{TERMINATED}() is false both at a goal and far from it"

    def note(self, why_endings_are_kept: str) -> str:
        pairs = zip(self.achieved.entries, self.desired.entries, strict=True)
        names = ", ".join(f"{name_of(achieved.keys)} and {name_of(desired.keys)}" for achieved, desired in pairs)
        rewards = ", then ".join([f"{REWARD}()", *(type(wrapper).__name__ for wrapper in self.reward_wrappers)])
        endings = f"keep their endings, since {why_endings_are_kept}" if why_endings_are_kept else ""
        return (
            f"Goals: {names}. Relabelled steps get their rewards from {rewards}, and "
            f"{endings or f'their endings from {TERMINATED}()'}."
        )

    def fault(self, trace: Trace, observation: Any, info: dict[str, Any]) -> str:
        """Why rewards() would not be those of steps, as far as `trace` and its last step show; empty if they would."""
        for what in ("goals", "rewards"):
            for wrapper in trace.changing(what, self.owner):
                if what == "goals" or wrapper not in self.reward_wrappers:
                    name = type(wrapper).__name__
                    return f"the wrapper {name} changes {what}, and {REWARD}() bypasses it; give it a {REWARD}() too"
        goals = observation[ACHIEVED], observation[DESIRED]
        try:
            without = self.compute_reward.compute(*goals, self.compute_reward.no_info)
        except Refusal as refusal:
            return str(refusal)
        except Exception:  # relabelling will show it, with its traceback
            return ""
        try:
            own = self.compute_reward.compute(*goals, info)
        except Exception:  # a wrapper may have changed the info
            return ""
        if np.allclose(own, without):
            return ""
        shown = [f"{np.ravel(reward)[0]:g}" for reward in (own, without)]
        return f"{REWARD}() gives {shown[0]} with a step's info and {shown[1]} without, so it needs info, {NEEDS_INFO}"


def form_of(entry: Entry) -> tuple[Any, ...]:
    return entry.given_shape, entry.describe(False).get("one_hot")


def find(layers: Layers, space: spaces.Space[Any], entries: list[Entry]) -> tuple[Goals | None, str]:
    """The goals, or else what is missing if the environment seems meant to have some."""
    parts = space.spaces if isinstance(space, spaces.Dict) else {}
    owner = owner_of(layers, REWARD)
    if ACHIEVED not in parts or DESIRED not in parts:
        is_meant = any(key in (ACHIEVED, DESIRED) for keys, _ in leaves_of(space) for key in keys)
        return None, f"the observation does not have both {ACHIEVED} and {DESIRED} at its top" if is_meant else ""
    if owner is None:
        return None, f"there is no {REWARD}()"
    sides: list[dict[Keys, Entry]] = [
        {entry.keys[1:]: entry for entry in entries if entry.keys[0] == goal} for goal in (ACHIEVED, DESIRED)
    ]
    achieved, desired = sides
    leaf_count = sum(1 for goal in (ACHIEVED, DESIRED) for _ in leaves_of(parts[goal]))
    if not achieved or len(achieved) + len(desired) != leaf_count:
        return None, "a goal has a part that holds no numbers"
    if achieved.keys() != desired.keys() or any(form_of(achieved[keys]) != form_of(desired[keys]) for keys in achieved):
        return None, f"{ACHIEVED} and {DESIRED} differ in their parts or shapes"
    in_order = [desired[keys] for keys in achieved]
    return Goals(layers, owner, Goal(parts[ACHIEVED], list(achieved.values())), Goal(parts[DESIRED], in_order)), ""
