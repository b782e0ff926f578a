"""Environments and wrappers that are written in the many ways that people write them."""

import gymnasium
import numpy as np
from gymnasium import spaces, wrappers
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete, Tuple
from gymnasium.vector import AsyncVectorEnv, SyncVectorEnv
from gymnasium.vector.utils import batch_space

UNIT = Box(-1, 1, (1,))


class Coin(gymnasium.Env):
    """Shows one of two faces, and pays 1 for naming it. An episode has four tosses."""

    observation_space = UNIT
    action_space = Discrete(2)

    def look(self):
        return np.float32([self.face])

    def names_it(self, action):
        return action == self.face

    def toss(self):
        self.face = int(self.np_random.integers(2))
        return self.look()

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.tosses = 0
        return self.toss(), {}

    def step(self, action):
        reward = float(self.names_it(action))
        self.tosses += 1
        return self.toss(), reward, self.tosses == 4, False, {}


class Overflowing(Coin):
    observation_space = Dict(level=Box(0, 255, (2,), np.uint8))

    def look(self):
        return {"level": np.array([7, 300 if self.tosses == 2 else 7])}


class Wordy(Coin):
    observation_space = Dict(
        face=UNIT,
        story=spaces.Text(4, min_length=0),
        extra=Tuple([spaces.Sequence(Discrete(2)), spaces.Graph(UNIT, None)]),
    )

    def look(self):
        graph = spaces.GraphInstance(np.zeros((1, 1), np.float32), None, None)
        return {"face": super().look(), "story": "", "extra": ((), graph)}


class Distant(Coin):
    observation_space = Box(-np.inf, np.inf, (1,), np.float64)

    def look(self):
        return np.array([2000.0 + 3 * self.face])


class SelfSampling(Coin):
    """Its space belongs to the class, and so at first to all instances."""

    observation_space = Dict(noise=UNIT)

    def look(self):
        return self.observation_space.sample()


class Boundless(Coin):
    def __init__(self, dtype):
        self.action_space = Box(-np.finfo(dtype).max, np.finfo(dtype).max, (1,), dtype)

    def names_it(self, action):
        return (action[0] > 0) == self.face


class Scalar(Coin):
    action_space = Box(-1, 1, ())

    def names_it(self, action):
        assert np.shape(action) == ()
        return (action > 0) == self.face


class Composite(Coin):
    """Both the call and the sign of the stake must name the face. The last call and the first dial are never legal."""

    action_space = Dict(call=Discrete(3, start=5), rest=Tuple([UNIT, MultiDiscrete([2, 2])]))

    def action_masks(self):
        return {"call": [1, 1, 0], "rest": (None, ([0, 1], [1, 1]))}

    def names_it(self, action):
        assert action in self.action_space, action
        stake, dials = action["rest"]
        assert action["call"] != 7 and dials[0] == 1, "a masked action"
        return action["call"] == 5 + self.face and (stake[0] > 0) == self.face


class TwoLevers(Coin):
    action_space = Dict(left=UNIT, right=Box(10, 20, (2,), np.float64))

    def names_it(self, action):
        assert action in self.action_space, action
        return 0


class Treadmill(gymnasium.Env):
    """Never ends by itself. After n steps option n % 3 is illegal, and the others pay 1."""

    action_space = Discrete(3)

    def __init__(self, way="observation", allows_nothing=False):
        self.way, self.allows_nothing = way, allows_nothing
        self.observation_space = Discrete(3)
        if way == "observation":
            self.observation_space = Dict(action_mask=MultiBinary(3), phase=Discrete(3))
        if way == "method":
            self.action_masks = self.legal

    def legal(self):
        return np.int8((np.arange(3) != self.phase) & (not self.allows_nothing))

    def show(self):
        if self.way == "observation":
            return {"action_mask": self.legal(), "phase": self.phase}, {}
        return self.phase, {} if self.way == "method" else {self.way: self.legal()}

    def reset(self, *, seed=None, options=None):
        self.phase = 0
        return self.show()

    def step(self, action):
        reward = float(action == 2 if self.allows_nothing else action != self.phase)
        self.phase = (self.phase + 1) % 3
        seen, info = self.show()
        return seen, reward, False, False, info


class Homemade(gymnasium.vector.VectorEnv):
    """Counts to four at a reward of 1 a step. Only `says` is in its metadata."""

    single_observation_space = Box(0, 4, (1,))
    single_action_space = Discrete(2)

    def __init__(self, num_envs, restarts, says=None):
        self.num_envs, self.restarts = num_envs, restarts
        self.metadata = {"autoreset_mode": says} if says else {}
        self.observation_space = batch_space(self.single_observation_space, num_envs)
        self.action_space = batch_space(self.single_action_space, num_envs)

    def reset(self, *, seed=None, options=None):
        self.counts = np.zeros((self.num_envs, 1), np.float32)
        return self.counts, {}

    def step(self, actions):
        was_over = self.counts[:, 0] == 4
        self.counts = reached = (self.counts + 1) % 5
        over = reached[:, 0] == 4
        if self.restarts != "later":
            self.counts = reached % 4
        info = {"final_obs": reached} if self.restarts == "at_once" and over.any() else {}
        return self.counts, 1.0 - was_over, over, np.zeros_like(over), info


class Slider(gymnasium.Env):
    """Slides along a line to a goal. Arriving pays 1, and with `stops` ends the episode."""

    action_space = UNIT
    observation_space = Dict(observation=UNIT, achieved_goal=UNIT, desired_goal=UNIT)

    def __init__(self, stops=False, tires=False, cheats=False):
        self.stops, self.tires, self.cheats = stops, tires, cheats

    def look(self):
        return {"observation": self.place, "achieved_goal": self.place, "desired_goal": self.goal}

    def is_there(self, achieved, desired):
        return np.abs(achieved - desired)[..., 0] < 0.15

    def compute_reward(self, achieved, desired, info):
        return self.is_there(achieved, desired) - (info["work"] if self.tires and type(info) is dict else 0.0)

    def compute_terminated(self, achieved, desired, info):
        return self.stops and bool(self.is_there(achieved, desired))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.place, self.goal = np.float32(self.np_random.uniform(-1, 1, (2, 1)))
        return self.look(), {}

    def step(self, action):
        self.place = np.clip(self.place + action / 4, -1, 1)
        seen, info = self.look(), {"work": float(action[0] ** 2)}
        goals = seen["achieved_goal"], seen["desired_goal"]
        reward = float(self.compute_reward(*goals, info)) * (5 if self.cheats else 1)
        return seen, reward, self.compute_terminated(*goals, info), False, info


class BlindSlider(Slider):
    """Only achieved_goal tells where it is."""

    def look(self):
        return super().look() | {"observation": np.zeros(1, np.float32)}


class NestedSlider(Slider):
    """The two goals have their parts in different orders."""

    observation_space = Dict(
        achieved_goal=Dict(at=Tuple([UNIT]), side=Discrete(2, start=1)),
        desired_goal=Dict(side=Discrete(2, start=1), at=Tuple([UNIT])),
    )

    def look(self):
        goals = ({"at": (point,), "side": 1 + int(point[0] > 0)} for point in (self.place, self.goal))
        return dict(zip(("achieved_goal", "desired_goal"), goals, strict=True))

    def is_there(self, achieved, desired):
        return super().is_there(achieved["at"][0], desired["at"][0])


class Tripled(gymnasium.RewardWrapper):
    def reward(self, reward):
        return 3 * reward - 1


class Taxed(gymnasium.Wrapper):
    def step(self, action):
        seen, reward, *rest = super().step(action)
        return seen, reward - 1, *rest


class Shrunk(gymnasium.ObservationWrapper):
    def observation(self, seen):
        return {key: part / 10 for key, part in seen.items()}


class Centred(gymnasium.ObservationWrapper):
    """A normaliser of the user's own."""

    mean = 0

    def observation(self, seen):
        self.mean += (seen - self.mean) / 100
        return seen - self.mean


class Jittered(gymnasium.ObservationWrapper):
    def __init__(self, env):
        super().__init__(env)
        self.noise = np.random.default_rng()

    def observation(self, seen):
        return seen + self.noise.random()


def usual_stack():
    """Each normaliser is followed by clipping."""
    env = wrappers.NormalizeObservation(Distant())
    env = wrappers.TransformObservation(env, lambda seen: np.clip(seen, -10, 10), env.observation_space)
    return wrappers.TransformReward(wrappers.NormalizeReward(env), lambda reward: np.clip(reward, -0.5, 0.5))


def normalized_vector(num_envs, where):
    if where == "around":
        env = wrappers.vector.NormalizeObservation(SyncVectorEnv([Distant] * num_envs))
        return wrappers.vector.ClipReward(wrappers.vector.NormalizeReward(env), -0.5, 0.5)
    return (SyncVectorEnv if where == "within" else AsyncVectorEnv)([usual_stack] * num_envs)


def register(toy, steps=None):
    def vector(num_envs, mode="NextStep", max_episode_steps=1000, **options):
        return SyncVectorEnv(
            [lambda: wrappers.TimeLimit(toy(**options), max_episode_steps)] * num_envs, autoreset_mode=mode
        )

    name = f"{toy.__name__}-v0"
    gymnasium.register(name, toy, vector_entry_point=vector, max_episode_steps=steps, disable_env_checker=True)


for toy in (Coin, Overflowing, Wordy, Distant, SelfSampling, Boundless, Scalar, Composite, TwoLevers):
    register(toy)
register(Treadmill, 2)
register(Slider, 12)
register(BlindSlider, 12)
register(NestedSlider, 12)
gymnasium.register("Homemade-v0", vector_entry_point=Homemade)
gymnasium.register("Normalized-v0", usual_stack, vector_entry_point=normalized_vector, disable_env_checker=True)
