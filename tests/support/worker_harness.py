"""Runs a worker's slots in the test's own process, which takes a thousandth of the time that a job does."""

import json
import mmap

import numpy as np
from lockstep.worker import dlpack, gpu_arrays
from lockstep.worker.config import EnvConfig
from lockstep.worker.exchange import Exchange
from lockstep.worker.observations import Refusal
from lockstep.worker.singles import SingleSlots
from lockstep.worker.vectors import VectorSlots

__all__ = ["Refusal", "Worker", "dlpack", "gpu_arrays"]

ARRAYS = ["current_slot", "seeds", "actions", "observations", "final_observations", "rewards", "terminated"]
ARRAYS += ["truncated", "game_goes_on", "succeeded", "achieved_goals", "desired_goals", "goal_rewards", "info_totals"]
ARRAYS += ["progress", "outcomes"]
ROOM = 4096  # for each array
ENTRY_BYTES = 64
DEFAULTS = {"family": "gymnasium", "vector": False, "rescale_actions": False, "renders": False, "mask": "auto"}
DEFAULTS |= {"autoreset": "auto", "stateful_wrappers": "replace", "check_integers": True, "metrics": []}
DEFAULTS |= {"api": "auto", "gives_state": False}


def encode(value):
    """As python_settings.cpp does, but numbers need no wrapping here."""
    if isinstance(value, dict):
        return {"dict": [encode(item) for pair in value.items() for item in pair]}
    return list(map(encode, value)) if isinstance(value, list) else value


class Worker:
    """Examines a task of quirky_toys.py as a trial worker does, and then resets `count` slots of it."""

    def __init__(self, task, count=1, options=None, wrappers=(), seeds=None, **settings):
        config = DEFAULTS | settings | {"options": encode(options or {}), "wrappers": encode(list(wrappers))}
        self.config = config | {"id": f"quirky_toys:{task}-v0"}
        trial = self.make(1, None, 0, 0)
        try:
            self.found = json.loads(trial.describe())
        finally:
            trial.close()
        self.notes = "\n".join(self.found["notes"])
        description = self.found["description"]
        self.entries = {entry["name"]: entry for entry in description["observations"]}
        self.heads = {head["name"]: head for head in description["actions"]}
        width = sum(max(len(head["low"]), 1) for head in self.heads.values())
        self.slots = self.make(count, description, len(self.entries), width)
        self.shared = self.slots.exchange
        self.shared.seeds[:] = seeds or range(1, count + 1)
        self.slots.reset(range(count))

    def make(self, count, description, entries, action_width):
        layout = {name: number * ROOM for number, name in enumerate(ARRAYS)}
        layout |= {"slots": count, "goal_rows": 0, "goal_width": 0, "action_width": action_width}
        layout |= {"entry_offsets": range(0, entries * ENTRY_BYTES, ENTRY_BYTES), "mask_offset": entries * ENTRY_BYTES}
        layout["record_bytes"] = entries and (entries + 1) * ENTRY_BYTES
        kind = VectorSlots if self.config["vector"] else SingleSlots
        exchange = Exchange(mmap.mmap(-1, len(ARRAYS) * ROOM), layout)
        slots = kind(exchange, EnvConfig(self.config), description, list(range(count)))
        slots.make(range(count))
        return slots

    def step(self, action=0):
        self.shared.actions[:] = action
        self.slots.step(range(len(self.shared.actions)))
        return self.shared.rewards.tolist()

    def seen(self):
        """The first entry."""
        return np.array(self.slots.observations[0][1])
