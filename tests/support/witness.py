"""An environment that writes down what it showed and what it was then told to do."""

import gymnasium
import numpy as np
import toys


class Witness(gymnasium.Env):
    def __init__(self, acts, log=None):
        everything = toys.OBSERVATIONS["everything"]()
        self.observation_space = gymnasium.spaces.Dict({name: everything[name] for name in ("cell", "dials")})
        self.action_space, self.log = toys.ACTIONS[acts](), log

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.observation_space.seed(seed)
        self.shown = self.observation_space.sample()
        return self.shown, {}

    def step(self, action):
        if self.log:
            toys.log(
                self.log,
                {name: np.asarray(value).tolist() for name, value in (self.shown | {"action": action}).items()},
            )
        self.shown = self.observation_space.sample()
        return self.shown, 0.0, False, False, {}


gymnasium.register("Witness-v0", Witness)
