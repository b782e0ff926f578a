"""Steps an environment with given actions, through the interface that the trainer uses."""

import json
import tempfile
from pathlib import Path

import numpy as np
from harness import BUILD
from python_harness import run

PLAY = BUILD / "bin" / "lockstep_play"
FLAGS = ("terminated", "truncated", "game_goes_on", "succeeded")


def start_play(task, actions, *overrides, workers=1, goals=((), ()), status=0):
    """`actions` is [steps, slots] or [steps, slots, width]."""
    folder = Path(tempfile.mkdtemp(dir="."))
    for name, values in zip(("actions", "achieved", "desired"), (actions, *goals), strict=True):
        np.float32(values).tofile(folder / name)
    return folder, run(folder, np.shape(actions)[1], workers, f"env.id={task}", *overrides, program=PLAY, status=status)


def refusal(task, *overrides, goals=((), ())):
    return start_play(task, np.zeros((0, 1)), *overrides, goals=goals, status=2)[1].stderr


class Play:
    """Arrays are [steps, slots, ...]. Observations have one step more: the first is the reset's."""

    def __init__(self, task, actions, *overrides, **options):
        folder, result = start_play(task, actions, *overrides, **options)
        self.told, self.stderr = json.loads(result.stdout), result.stderr
        assert self.told["allocations"] == 0
        steps, slots = np.shape(actions)[:2]
        self.records = np.fromfile(folder / "observations", np.uint8).reshape(steps + 1, slots, -1)
        self.final_records = np.fromfile(folder / "final_observations", np.uint8).reshape(steps, slots, -1)
        self.rewards = np.fromfile(folder / "rewards", np.float32).reshape(steps, slots)
        flags = (np.fromfile(folder / name, bool).reshape(steps, slots) for name in FLAGS)
        self.terminated, self.truncated, self.game_goes_on, self.succeeded = flags
        self.ended = self.terminated | self.truncated
        if self.told["has_goals"]:
            self.goal_rewards = np.fromfile(folder / "goal_rewards", np.float32)
            self.goal_endings = np.fromfile(folder / "goal_endings", bool)

    def entry(self, records, name):
        told = self.told["entries"][name]
        size = np.prod(told["shape"]) * np.dtype(told["type"]).itemsize
        part = records[..., told["offset"] : told["offset"] + size].copy()
        return part.view(told["type"]).reshape(*records.shape[:2], *told["shape"])

    def seen(self, name="obs"):
        return self.entry(self.records, name)

    def successors(self, name="obs"):
        """What each step led to, before any restart."""
        return self.entry(np.where(self.ended[..., None], self.final_records, self.records[1:]), name)

    def transitions(self):
        parts = (self.records, self.final_records[self.ended], self.rewards, self.terminated, self.truncated)
        return [part.tobytes() for part in parts]

    def packings(self):
        return {name: entry["packing"] for name, entry in self.told["entries"].items()}
