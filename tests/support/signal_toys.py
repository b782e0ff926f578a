"""Tasks of eight rounds, in each of which the observation signals the right action. Chance scores 4 and the best 8."""

import gymnasium
import numpy as np
from gymnasium.spaces import Box, Dict, Discrete

ROUNDS = 8


class Signal(gymnasium.Env):
    """The last element is `on` if the right answer is 1, and the first is if it is 0. The others are `off`."""

    def __init__(self, shape=(2,), dtype="float32", low=0, high=1, off=0, on=1, beside=False, prize=1, rounds=ROUNDS):
        self.box = Box(float(low), float(high), tuple(shape), np.dtype(dtype).type)
        self.observation_space = Dict(clock=Box(0, 1, (1,)), signal=self.box) if beside else self.box
        self.action_space = Discrete(2)
        self.off, self.on, self.prize, self.rounds = off, on, prize, rounds

    def observation_for(self, answer):
        signal = np.full(self.box.shape, self.off, self.box.dtype)
        signal.flat[-answer] = self.on
        return signal if self.observation_space is self.box else {"clock": np.zeros(1, np.float32), "signal": signal}

    def ask(self):
        self.answer = int(self.np_random.integers(2))
        return self.observation_for(self.answer)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.round = 0
        return self.ask(), {}

    def score(self, action):
        return self.prize * float(action == self.answer)

    def step(self, action):
        reward = self.score(action)
        self.round += 1
        return self.ask(), reward, self.round == self.rounds, False, {}


class Dial(Signal):
    """The right action lies a fifth or three quarters of the way through its bounds. The nearest bound scores 6.2."""

    def __init__(self, low, high, dtype="float32"):
        super().__init__()
        self.action_space = Box(low, high, (1,), np.dtype(dtype).type)
        self.low, self.width = low, high - low

    def score(self, action):
        assert self.action_space.contains(action)
        return 1 - abs((float(action[0]) - self.low) / self.width - (0.75 if self.answer else 0.2))


for task in (Signal, Dial):
    gymnasium.register(f"{task.__name__}-v0", task, disable_env_checker=True)
