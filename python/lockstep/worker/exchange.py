"""The memory that a worker shares with its rank, as arrays. exchange.cpp lays it out."""

from __future__ import annotations

import mmap
from typing import Any

import numpy as np

from .observations import Array, Entry

ALL_SLOTS = -2  # as the current slot, while a native vector environment is at work


class Exchange:
    def __init__(self, memory: mmap.mmap, layout: dict[str, Any]) -> None:
        self.memory = memory
        self.layout = layout
        slots, goal_rows = layout["slots"], layout["goal_rows"]
        self.current_slot = self.array("current_slot", np.int64, 1)
        self.seeds = self.array("seeds", np.uint32, slots)
        self.actions = self.array("actions", np.float32, slots, layout["action_width"])
        self.rewards = self.array("rewards", np.float32, slots)
        self.terminated = self.array("terminated", np.bool_, slots)
        self.truncated = self.array("truncated", np.bool_, slots)
        self.game_goes_on = self.array("game_goes_on", np.bool_, slots)
        self.succeeded = self.array("succeeded", np.bool_, slots)
        self.achieved_goals = self.array("achieved_goals", np.float32, goal_rows, layout["goal_width"])
        self.desired_goals = self.array("desired_goals", np.float32, goal_rows, layout["goal_width"])
        self.goal_rewards = self.array("goal_rewards", np.float32, goal_rows)
        self.progress = self.array("progress", np.int64, 4)  # as in training_progress.hpp
        self.outcomes = self.array("outcomes", np.uint8, slots)

    def array(self, name: str, dtype: type[np.generic], *shape: int) -> Array:
        return np.ndarray(shape, dtype, self.memory, self.layout[name])

    def agent_rows(self, slot: int) -> list[Array]:
        """Its agents' rewards, statuses and endings."""
        types: dict[str, type[np.generic]] = {
            "agent_rewards": np.float32,
            "agent_statuses": np.uint8,
            "agent_endings": np.uint8,
        }
        return [self.array(name, types[name], self.layout["slots"], self.layout["agents"])[slot] for name in types]

    def has_records(self) -> bool:
        """A trial worker has none: their layout follows from what it finds."""
        return bool(self.layout["record_bytes"])

    def in_records(self, name: str, offset: int, dtype: str, shape: tuple[int, ...]) -> Array:
        """One part of every slot's record."""
        first: Array = np.ndarray(shape, dtype, self.memory, self.layout[name] + offset)
        strides = (self.layout["record_bytes"], *first.strides)
        return np.ndarray((self.layout["slots"], *shape), dtype, self.memory, self.layout[name] + offset, strides)

    def entry_rows(self, name: str, entries: list[Entry]) -> list[tuple[Entry, Array]]:
        places = zip(entries, self.layout["entry_offsets"], strict=True)
        return [(entry, self.in_records(name, offset, entry.type, entry.shape)) for entry, offset in places]

    def mask_rows(self, name: str, options: int) -> Array:
        return self.in_records(name, self.layout["mask_offset"], "bool", (options,))
