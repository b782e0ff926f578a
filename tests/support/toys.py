"""Gymnasium environments for the tests. Most check what Lockstep gives them, and raise if it is wrong."""

import ctypes
import json
import os
import random
import signal
import subprocess
import sys
import time
from pathlib import Path

import gymnasium
import numpy as np
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete, Text, Tuple

OBSERVATIONS = {
    "vector": lambda: Box(-1, 1, (3,)),
    "everything": lambda: Dict(
        {
            "cell": Discrete(5, start=-2),
            "dials": MultiDiscrete([[2, 3]], start=[[1, -1]]),
            "flags": Box(0, 1, (3,), bool),
            "half": Box(-1, 1, (2,), np.float16),
            "image": Box(0, 255, (2, 5, 3), np.uint8),
            "inner": Tuple([Box(-9, 9, (), np.float64), Dict({"bits": MultiBinary([2, 2])})]),
            "whole": Box(-300, 300, (2, 1), np.int16),
        }
    ),
    "text": lambda: Text(5),
}
ACTIONS = {
    "discrete": lambda: Discrete(4, start=-1),
    "multi": lambda: MultiDiscrete([3, 2], dtype=np.int32, start=[5, -1]),
    "binary": lambda: MultiBinary([1, 2]),
    "matrix": lambda: Box(-0.1, 0.3, (2, 2), np.float64),
    "whole": lambda: Box(-1, 2, (2,), np.int8),
    "far": lambda: Box(10, 30, (2,)),
    "open": lambda: Box(-np.inf, np.inf, (2,)),
    "text": lambda: Tuple([Discrete(2), Text(5)]),
}


def log(name, value):
    with Path(name).open("a") as file:
        file.write(json.dumps(value) + "\n")


class Spaces(gymnasium.Env):
    """Shows random observations, and logs the actions."""

    def __init__(self, observes="vector", acts="discrete"):
        self.observation_space = OBSERVATIONS[observes]()
        self.action_space = ACTIONS[acts]()

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        if seed is not None:
            self.observation_space.seed(seed)
        return self.observation_space.sample(), {}

    def step(self, action):
        assert action in self.action_space, action
        assert action.dtype == self.action_space.dtype
        log("actions", np.ravel(action).tolist())
        return self.observation_space.sample(), self.np_random.random(), self.np_random.random() < 0.1, False, {}


class Masked(Spaces):
    """Rewards the last option, which is often illegal."""

    def __init__(self, way, acts):
        super().__init__(acts=acts)
        self.way = way
        self.sizes = {"discrete": [4], "multi": [3, 2], "binary": [2, 2]}[acts]
        if way == "observation":
            self.observation_space = Dict({"action_mask": MultiBinary(sum(self.sizes)), "seen": Box(-1, 1, (3,))})
        if way == "method":
            self.action_masks = lambda: np.concatenate(self.legal).tolist()

    def deal(self):
        self.legal = [np.arange(size) != self.np_random.integers(size) for size in self.sizes]
        seen = np.zeros(3, np.float32)
        if self.way == "observation":
            return {"action_mask": np.concatenate(self.legal).astype(np.int8), "seen": seen}, {}
        return seen, {"action_mask": tuple(self.legal)} if self.way == "info" else {}

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self.deal()

    def step(self, action):
        chosen = np.ravel(action - getattr(self.action_space, "start", 0))
        assert all(legal[option] for legal, option in zip(self.legal, chosen, strict=True)), "a masked action"
        seen, info = self.deal()
        return seen, float(chosen.sum()), self.np_random.random() < 0.1, False, info


class Clock(gymnasium.Env):
    """Pays 1 a step and never ends by itself. At step `at` of its life it does `mischief`, or starts to leak."""

    observation_space = Box(-1, 1, (1,))
    action_space = Discrete(2)

    def __init__(self, mischief=None, at=10, ballast=0, leak=0, child=False, noisy=False):
        self.mischief, self.at, self.leak, self.noisy = mischief, at, leak, noisy
        self.held = [b"x" * ballast]
        self.steps = 0
        self.child = subprocess.Popen(["sleep", "600"]) if child else None
        self.chatter()

    def chatter(self):
        if self.noisy:
            print("chatter from Python")
            os.write(1, b"chatter from C \xff\0\n")
            assert sys.stdin.read() == ""

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return np.zeros(1, np.float32), {}

    def step(self, action):
        self.chatter()
        self.steps += 1
        if self.leak and self.steps >= self.at:
            self.held.append(b"x" * self.leak)
        seen = np.zeros(1, np.float32)
        if self.mischief and self.steps == self.at:
            seen = getattr(self, self.mischief)()
        return seen, 1, False, False, {}

    def close(self):
        log("closed", self.steps)

    def throw(self):
        raise ValueError("the simulator broke")

    def leave(self):
        os._exit(7)

    def crash(self):
        ctypes.string_at(0)

    def hang(self):
        Path("hanging").touch()
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGHUP, signal.SIGIO])
        time.sleep(600)

    def dawdle(self):
        time.sleep(0.5)
        return np.zeros(1, np.float32)

    def misshape(self):
        return np.zeros((1, 1), np.float32)

    def forget(self):
        return None


class Witness(Clock):
    """Logs what its process was given."""

    def __init__(self, **options):
        super().__init__()
        links = [os.path.realpath(path) for path in Path("/proc/self/fd").iterdir() if int(path.name) > 2]
        process = {"pid": os.getpid(), "threads": len(list(Path("/proc/self/task").iterdir())), "links": links}
        log("witness", {"options": repr(options), "variables": dict(os.environ), **process})


class Careless(Clock):
    """Draws from the global generators."""

    def step(self, action):
        return np.float32([np.random.random()]), random.random() + hash("text") % 7, False, False, {}


class LogSeeds(gymnasium.Wrapper):
    def reset(self, *, seed=None, options=None):
        if seed:
            log("seeds", seed)
        return super().reset(seed=seed, options=options)


class FailInSlot(gymnasium.Wrapper):
    """Only the instance that was made as number `slot` of its process fails."""

    made = 0

    def __init__(self, env, slot):
        super().__init__(env)
        self.fails = slot == FailInSlot.made
        FailInSlot.made += 1

    def step(self, action):
        assert not self.fails, "this slot broke"
        return super().step(action)


class LastWorkerWaits(gymnasium.Wrapper):
    """In its step `at`, the worker that was started last logs whether another begins the next step."""

    def __init__(self, env, at, seconds):
        super().__init__(env)
        self.at, self.seconds, self.steps = at, seconds, 0

    def step(self, action):
        self.steps += 1
        if self.steps == self.at + 1:
            Path("next step").touch()
        if self.steps == self.at:
            siblings = Path(f"/proc/{os.getppid()}/task/{os.getppid()}/children").read_text().split()
            if int(siblings[-1]) == os.getpid():
                deadline = time.monotonic() + self.seconds
                while not Path("next step").exists() and time.monotonic() < deadline:
                    time.sleep(0.01)
                log("overtaken", Path("next step").exists())
        return super().step(action)


for toy in (Spaces, Masked, Clock, Witness, Careless):
    gymnasium.register(f"{toy.__name__}-v0", toy, max_episode_steps=7)
