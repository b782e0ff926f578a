"""PettingZoo environments that follow a script, so that a test knows every reward beforehand."""

from typing import ClassVar

import gymnasium
import numpy as np
from gymnasium import spaces
from pettingzoo import AECEnv, ParallelEnv

AGENTS = ["ann", "bob", "cat"]
MOVERS = "abaabcacbcac"
LENGTH = len(MOVERS)
JOINS = {"ann": 0, "bob": 0, "cat": 4}  # the first step at which each is there


def endings_after(step, episode):
    """Episodes end by termination and by truncation in turn. Bob leaves early, in the other way."""
    if step == 8:
        return {"bob": "truncated" if episode % 2 == 0 else "terminated"}
    return dict.fromkeys(["ann", "cat"], "truncated" if episode % 2 else "terminated") if step == LENGTH - 1 else {}


def reward_of(agent, step):
    return (step + 1) / 8 * (AGENTS.index(agent) + 1) * (-1) ** step


def observation_of(agent, step, episode):
    return np.array([AGENTS.index(agent) + 1, step / 4, episode % 2], np.float32)


def state_of(step):
    return np.array([step / 8, 1], np.float32)


class Script:
    metadata: ClassVar = {"name": "script"}
    possible_agents = AGENTS

    def __init__(self, has_state=False):
        self.episode = 0
        if has_state:
            self.state_space = spaces.Box(-9, 9, (2,))

    def observation_space(self, agent):
        return spaces.Box(-9, 9, (3,))

    def action_space(self, agent):
        return spaces.Discrete(3)

    def state(self):
        return state_of(self.time)

    def observe(self, agent):
        return observation_of(agent, self.time, self.episode)

    def get_state(self):
        return self.episode

    def set_state(self, episode):
        self.episode = episode

    def begin(self, seed):
        self.episode = 0 if seed is not None else self.episode + 1
        self.time = 0
        self.agents = ["ann", "bob"]

    def advance(self):
        """Each agent's reward and ending. One who joins is rewarded too, for no action of its own."""
        self.agents = self.agents + [agent for agent in AGENTS if JOINS[agent] == self.time + 1]
        outcome = {agent: reward_of(agent, self.time) for agent in self.agents}, endings_after(self.time, self.episode)
        self.time += 1
        return outcome


class Together(Script, ParallelEnv):
    def reset(self, seed=None, options=None):
        self.begin(seed)
        return {agent: self.observe(agent) for agent in self.agents}, {agent: {} for agent in self.agents}

    def step(self, actions):
        assert sorted(actions) == sorted(self.agents)
        rewards, endings = self.advance()
        everyone, self.agents = self.agents, [agent for agent in self.agents if agent not in endings]
        return (
            {agent: self.observe(agent) for agent in everyone} | {"common": None},
            rewards | {"common": 100},
            {agent: endings.get(agent) == "terminated" for agent in everyone},
            {agent: endings.get(agent) == "truncated" for agent in everyone},
            {agent: {"seat": AGENTS.index(agent)} for agent in everyone} | {"common": {}},
        )


class InTurns(Script, AECEnv):
    def reset(self, seed=None, options=None):
        self.begin(seed)
        self.rewards, self._cumulative_rewards, self.terminations, self.truncations, self.infos = {}, {}, {}, {}, {}
        self.settle({}, {})

    def settle(self, rewards, endings):
        for agent in self.agents:
            self.rewards[agent] = rewards.get(agent, 0)
            self._cumulative_rewards[agent] = self._cumulative_rewards.get(agent, 0) + self.rewards[agent]
            self.terminations[agent] = endings.get(agent) == "terminated"
            self.truncations[agent] = endings.get(agent) == "truncated"
            self.infos[agent] = {}
        self.agent_selection = AGENTS["abc".index(MOVERS[self.time % LENGTH])]
        self._deads_step_first()

    def step(self, action):
        if self.terminations[self.agent_selection] or self.truncations[self.agent_selection]:
            self._was_dead_step(action)
            return
        assert action in (0, 1, 2)
        self._cumulative_rewards[self.agent_selection] = 0
        self.settle(*self.advance())


class Alone(ParallelEnv):
    """A Gymnasium environment as a PettingZoo one."""

    metadata: ClassVar = {"name": "alone"}
    possible_agents: ClassVar = ["solo"]

    def __init__(self, task, steps):
        self.env = gymnasium.make(task, max_episode_steps=steps)

    def observation_space(self, agent):
        return self.env.observation_space

    def action_space(self, agent):
        return self.env.action_space

    def reset(self, seed=None, options=None):
        self.agents = ["solo"]
        return tuple({"solo": part} for part in self.env.reset(seed=seed))

    def step(self, actions):
        outcome = self.env.step(actions["solo"])
        self.agents = [] if outcome[2] or outcome[3] else ["solo"]
        return tuple({"solo": part} for part in outcome)


class Unalike(ParallelEnv):
    """Agents with numbers for names: one sees a picture and steers, two choose under a mask, and one never comes."""

    metadata: ClassVar = {"name": "unalike"}
    possible_agents: ClassVar = [0, 1, 2, 3]
    SEEN: ClassVar = [spaces.Box(0, 255, (1, 36, 36), np.uint8), spaces.Discrete(4), spaces.Discrete(4)]
    SEEN += [spaces.Tuple([spaces.Box(-1, 1, (2,)), spaces.MultiBinary(2)])]
    DONE: ClassVar = [spaces.Box(0, 5, (2,)), spaces.Discrete(4, start=1), spaces.Discrete(4, start=1)]
    DONE += [spaces.MultiDiscrete([2, 3])]

    def observation_space(self, agent):
        return self.SEEN[agent]

    def action_space(self, agent):
        return self.DONE[agent]

    def look(self):
        self.banned = int(self.random.integers(4))
        picture = self.random.integers(256, size=(1, 36, 36), dtype=np.uint8)
        infos = {agent: {"action_mask": np.arange(4) != self.banned} if agent else {} for agent in (0, 1, 2)}
        return {0: picture, 1: self.banned, 2: self.banned}, infos

    def reset(self, seed=None, options=None):
        if seed is not None:
            self.random = np.random.default_rng(seed)
        self.agents = [0, 1, 2]
        return self.look()

    def step(self, actions):
        assert all(self.DONE[agent].contains(action) for agent, action in actions.items())
        assert self.banned + 1 not in (actions[1], actions[2])
        observations, infos = self.look()
        never = dict.fromkeys(self.agents, False)
        return observations, {0: 1, 1: 2, 2: 4}, never, never, infos


class Stranger(Together):
    def step(self, actions):
        outcome = super().step(actions)
        self.agents = [*self.agents, "dan"] if self.episode else self.agents
        return outcome


class Unlisted(Together):
    possible_agents = None
