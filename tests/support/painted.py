"""An environment whose frames are known."""

import gymnasium
import numpy as np
from gymnasium.vector import SyncVectorEnv


def painting(step, colours):
    random = np.random.default_rng(step)
    return random.integers(256, size=(colours, 3), dtype=np.uint8)[random.integers(colours, size=(30, 50))]


class Painted(gymnasium.Env):
    metadata = {"render_modes": ["rgb_array"], "render_fps": 30}  # noqa: RUF012
    observation_space = gymnasium.spaces.Box(0, 9, (1,))
    action_space = gymnasium.spaces.Discrete(2)

    def __init__(self, colours, render_mode=None):
        self.colours, self.render_mode = colours, render_mode

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.steps = 0
        return np.zeros(1, np.float32), {}

    def step(self, action):
        self.steps += 1
        return np.float32([self.steps]), 0.0, self.steps == 5, False, {}

    def render(self):
        return painting(self.steps, self.colours) if self.render_mode == "rgb_array" else None


def many(num_envs, **options):
    return SyncVectorEnv([lambda: Painted(**options)] * num_envs, autoreset_mode="SameStep")


gymnasium.register("Painted-v0", Painted, vector_entry_point=many)
