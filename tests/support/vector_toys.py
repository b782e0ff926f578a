"""Native vector environments and goal environments for the tests."""

import gymnasium
import numpy as np
import toys
from gymnasium.spaces import Box, Dict, Discrete
from gymnasium.vector import SyncVectorEnv


class Reach(gymnasium.Env):
    """A goal environment whose compute_reward is written in one of several ways."""

    action_space = Box(-1, 1, (2,))
    observation_space = Dict({key: Box(-9, 9, (2,), np.float64) for key in ("achieved_goal", "desired_goal")})

    def __init__(self, way="batched", tells="always"):
        self.compute_reward = getattr(self, way)
        self.tells = tells

    def batched(self, achieved, desired, info):
        toys.log("calls", len(achieved))
        return -np.abs(achieved - 2 * desired).sum(-1)

    def one_at_a_time(self, achieved, desired, info):
        return -sum(abs(float(a) - 2 * float(d)) for a, d in zip(achieved, desired, strict=True))

    def summing_the_batch(self, achieved, desired, info):
        return -np.abs(achieved - 2 * desired).sum()

    def reading_info(self, achieved, desired, info):
        return -np.abs(achieved - 2 * desired).sum(-1) - info.get("penalty", 0)

    def reset(self, *, seed=None, options=None):
        self.steps = 0
        return {"achieved_goal": np.zeros(2), "desired_goal": np.ones(2)}, {}

    def step(self, action):
        self.steps += 1
        ended = self.steps == 3
        info = {"is_success": action[0] > 0} if ended or self.tells == "always" else {}
        return {"achieved_goal": action, "desired_goal": np.ones(2)}, 0, False, ended, info


class MaskedByMethod(SyncVectorEnv):
    def action_masks(self):
        return self.call("action_masks")


class WithGoals(SyncVectorEnv):
    def compute_reward(self, *arguments):
        return self.envs[0].unwrapped.compute_reward(*arguments)


def register(toy):
    def vector(num_envs, mode, max_episode_steps, **options):
        def make():
            return gymnasium.wrappers.TimeLimit(toy(**options), max_episode_steps)

        kind = {"method": MaskedByMethod, "batched": WithGoals}.get(options.get("way"), SyncVectorEnv)
        # Without copies, a restart overwrites the final observation.
        return kind([make] * num_envs, autoreset_mode=mode, copy=False)

    gymnasium.register(f"Vector{toy.__name__}-v0", toy, vector_entry_point=vector, max_episode_steps=7)


class Packed(toys.Clock):
    observation_space = Dict({"bits": Box(0, 1, (3,), np.int64), "cell": Discrete(2), "share": Box(0, 1, (3,))})

    def reset(self, *, seed=None, options=None):
        return self.observation_space.sample(), {}

    def step(self, action):
        return self.observation_space.sample(), 0, False, False, {}


for toy in (toys.Spaces, toys.Masked, toys.Clock, Reach, Packed):
    register(toy)
