"""A PettingZoo environment as one Gymnasium environment, whose observation and action have a part for each agent."""

from __future__ import annotations

import abc
import enum
from collections.abc import Mapping
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces

from . import masks
from .actions import Actions
from .config import EnvConfig
from .info_totals import find
from .observations import Array, Refusal, assemble, entries_of, leaves_of, name_of

GLOBAL_STATE = "global_state"
SUCCESS = "is_success"
Info = dict[str, Any]


class Status(enum.IntEnum):  # as AgentStatus in environment.hpp
    ACTING, WAITING, ABSENT = range(3)


class Ending(enum.IntEnum):  # as in ending.hpp
    NONE, TERMINATED, TRUNCATED = range(3)


def placeholder(space: spaces.Space[Any]) -> Any:
    """For an agent that has not been seen yet. No network reads it."""

    def of_leaf(leaf: spaces.Space[Any]) -> Any:
        if isinstance(leaf, spaces.Discrete | spaces.MultiDiscrete):
            return leaf.start
        return np.zeros(leaf.shape or (), leaf.dtype)

    return assemble(space, (of_leaf(leaf) for _, leaf in leaves_of(space)))


class Agent:
    def __init__(self, env: Any, key: Any, seat: int) -> None:
        self.key = key
        self.name = str(key)
        self.seat = seat
        self.observation_space: spaces.Space[Any] = env.observation_space(key)
        self.actions = Actions(env.action_space(key), None)
        self.all_legal = np.ones(sum(head["size"] for head in self.actions.describe() if not head["low"]), bool)
        self.mask_source: masks.Source | None = None
        self.ignores_masks = False

    def find_mask(self, setting: str, first_info: Info) -> None:
        self.ignores_masks = setting == "none"
        if not self.actions.maskable:
            return
        space = self.observation_space
        self.mask_source = source = masks.find_source(setting, space, lambda _: False, first_info)
        if source and source.place is masks.Place.OBSERVATION and isinstance(space, spaces.Dict) and len(space) > 1:
            self.observation_space = spaces.Dict([part for part in space.spaces.items() if part[0] != source.name])

    def mask(self, observation: Any, info: Info) -> Array:
        source = self.mask_source
        if source is None and masks.KEY in info and self.actions.maskable and not self.ignores_masks:
            raise masks.given_late()
        if source is None or (source.place is masks.Place.INFO and source.name not in info):
            return self.all_legal
        legal = self.actions.flat_mask(source.read(observation, info))
        if legal.size != self.all_legal.size:
            raise Refusal(f"{self.name}'s action mask has {legal.size} values for {self.all_legal.size} options")
        return legal


class JointEnv(gymnasium.Env[Any, Any], abc.ABC):
    """Its spaces are known after the first reset. Each agent's reward, status and ending go to the exchange."""

    INTERFACE: str

    def __init__(self, env: Any, config: EnvConfig, max_episode_steps: int | None) -> None:
        possible = getattr(env, "possible_agents", None)
        if not possible:
            raise Refusal(
                "it has no possible_agents; list every agent that can appear, since memory is planned for them"
            )
        if not (callable(env.observation_space) and callable(env.action_space)):
            raise Refusal("observation_space and action_space must be methods, which give the space of an agent")
        self.inner = env
        self.config = config
        self.max_episode_steps = max_episode_steps
        self.agents = {key: Agent(env, key, seat) for seat, key in enumerate(possible)}
        self.state_space = getattr(env, "state_space", None) if config.gives_state else None
        self.is_single = len(self.agents) == 1 and self.state_space is None
        self.action_space = spaces.Dict([(agent.name, agent.actions.space) for agent in self.agents.values()])
        self.placeholders: dict[str, Any] = {}
        self.rewards: Array = np.zeros(len(self.agents), np.float32)
        self.statuses: Array = np.zeros(len(self.agents), np.uint8)
        self.endings: Array = np.zeros(len(self.agents), np.uint8)
        if callable(curriculum := getattr(env, "set_training_step", None)):
            self.set_training_step = curriculum

    @abc.abstractmethod
    def start(self, seed: int | None) -> Mapping[Any, Any]:
        """Resets, and gives the infos."""

    @abc.abstractmethod
    def show_start(self) -> None: ...

    @abc.abstractmethod
    def advance(self, actions: Mapping[str, Any], is_last: bool) -> Mapping[Any, Any]:
        """Fills in the rewards, the endings and what is shown, and gives the infos. `is_last` truncates everyone."""

    def agent(self, key: Any) -> Agent:
        if key not in self.agents:
            raise Refusal(f"agent {key!r} is not among the possible_agents, which must list every one that can appear")
        return self.agents[key]

    def show(self, agent: Agent, observation: Any, info: Info | None, needs_mask: bool) -> None:
        self.observation[agent.name] = observation
        self.masks[agent.seat] = agent.mask(observation, info or {}) if needs_mask else agent.all_legal

    def show_state(self) -> None:
        if self.state_space is not None:
            self.observation[GLOBAL_STATE] = self.inner.state()

    def find_spaces(self, infos: Mapping[Any, Any]) -> None:
        # One who joins later, or whose turn has not come, is taken to give its mask as the others do.
        first_info = {name: value for key in self.agents for name, value in (infos.get(key) or {}).items()}
        for agent in self.agents.values():
            agent.find_mask(self.config.mask, first_info)
        self.is_masked = any(agent.mask_source for agent in self.agents.values())
        parts = [(agent.name, agent.observation_space) for agent in self.agents.values()]
        parts += [] if self.state_space is None else [(GLOBAL_STATE, self.state_space)]
        self.observation_space = spaces.Dict(parts)
        self.placeholders = placeholder(self.observation_space)

    def joint_info(self, infos: Mapping[Any, Any]) -> Info:
        """An entry of env.metrics has the values of all who give it."""
        info: Info = {masks.KEY: np.concatenate(self.masks)} if self.is_masked else {}
        given = [each for each in infos.values() if each and isinstance(each, Mapping)]
        for key in self.config.metrics:
            values = [np.ravel(value) for each in (infos, *given) if (value := find(each, key)[0]) is not None]
            info |= {key: np.concatenate(values)} if values else {}
        successes = [each[SUCCESS] for each in given if SUCCESS in each]
        return ({SUCCESS: all(successes)} if successes else {}) | info

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> tuple[Any, Info]:
        infos = self.start(seed)
        if not self.placeholders:
            self.find_spaces(infos)
        self.steps = 0
        self.observation = dict(self.placeholders)
        self.masks = [agent.all_legal for agent in self.agents.values()]
        self.statuses.fill(Status.ABSENT)
        self.show_start()
        if self.statuses.min() != Status.ACTING:
            raise Refusal("no agent is there to act after reset()")
        return self.observation, self.joint_info(infos)

    def step(self, action: Any) -> tuple[Any, float, bool, bool, Info]:
        self.rewards.fill(0)
        self.endings.fill(Ending.NONE)
        self.steps += 1
        infos = self.advance(action, self.steps == self.max_episode_steps)
        is_over = Status.ACTING not in self.statuses.tobytes()
        is_truncated = is_over and Ending.TRUNCATED in self.endings.tobytes()
        return self.observation, self.rewards[0], is_over and not is_truncated, is_truncated, self.joint_info(infos)

    def render(self) -> Any:
        return self.inner.render()

    def close(self) -> None:
        self.inner.close()

    def layers(self) -> list[Any]:
        """Its wrappers from the outermost in, and then the environment itself."""
        found = [self.inner]
        while (inner := vars(found[-1]).get("env", vars(found[-1]).get("aec_env"))) is not None:
            found.append(inner)
        return found

    def describe_agents(self, found: dict[str, Any]) -> dict[str, Any]:
        """Names the joint entries and heads after each agent's own. A lone agent is then like any other environment."""
        entries, heads, agents = iter(found["observations"]), iter(found["actions"]), []
        for agent in self.agents.values():
            prefix = "" if self.is_single else f"{agent.name}."
            own_entries, own_heads = list(entries_of(agent.observation_space, False)), agent.actions.describe()
            if not own_entries:
                raise Refusal(f"{agent.name}'s observation space {agent.observation_space!r:.200} holds no numbers")
            for entry in own_entries:
                next(entries)["name"] = prefix + name_of(entry.keys)
            for head in own_heads:
                next(heads).update({"name": prefix + head["name"], "structure": head.get("structure", "")})
            agents.append({"name": agent.name, "entries": len(own_entries), "heads": len(own_heads)})
        return found if self.is_single else found | {"agents": agents}

    def notes(self) -> list[str]:
        sources = sorted({str(agent.mask_source) for agent in self.agents.values() if agent.mask_source})
        return [self.INTERFACE, *(f"The action mask comes from {source}." for source in sources)]


class ParallelAgents(JointEnv):
    INTERFACE = "All agents act at once, by PettingZoo's parallel interface."

    def start(self, seed: int | None) -> Mapping[Any, Any]:
        self.first: tuple[Any, Mapping[Any, Any]] = self.inner.reset(seed=seed)
        if not isinstance(self.first, tuple):
            raise Refusal("reset() must return the observations and the infos, as in PettingZoo 1.24 and later")
        return self.first[1]

    def show_start(self) -> None:
        self.show_live(list(map(self.agent, self.inner.agents)), *self.first)
        self.show_state()

    def show_live(self, live: list[Agent], observations: Mapping[Any, Any], infos: Mapping[Any, Any]) -> None:
        self.live = live
        for agent in live:
            if agent.key not in observations:
                raise Refusal(f"{agent.name} is among the agents, but was given no observation")
            self.statuses[agent.seat] = Status.ACTING
            self.show(agent, observations[agent.key], infos.get(agent.key), True)

    def advance(self, actions: Mapping[str, Any], is_last: bool) -> Mapping[Any, Any]:
        outcome: tuple[Mapping[Any, Any], ...] = self.inner.step(
            {agent.key: actions[agent.name] for agent in self.live}
        )
        try:
            observations, rewards, terminations, truncations, infos = outcome
            _ = observations.keys, rewards.keys, terminations.keys, truncations.keys, infos.keys
        except (AttributeError, TypeError, ValueError):
            raise Refusal(
                "step() must return five dicts by agent: observations, rewards, terminations, truncations and infos"
            ) from None
        listed = dict.fromkeys(map(self.agent, self.inner.agents))
        live = []
        for agent in dict.fromkeys(self.live) | listed:
            terminated, truncated = terminations.get(agent.key), truncations.get(agent.key)
            if not (terminated or truncated or is_last) and agent in listed:
                live.append(agent)
                continue
            self.statuses[agent.seat] = Status.ABSENT
            # One that just vanishes, or whose last observation is missing, has nothing to bootstrap from.
            is_cut = not terminated and (truncated or agent in listed) and agent.key in observations
            self.endings[agent.seat] = Ending.TRUNCATED if is_cut else Ending.TERMINATED
            if is_cut:
                self.show(agent, observations[agent.key], infos.get(agent.key), True)
        for key, reward in rewards.items():
            if key in self.agents:  # these dicts may have keys that are no agent
                self.rewards[self.agents[key].seat] = np.asarray(reward).item()
        self.show_live(live, observations, infos)
        if live or Ending.TRUNCATED in self.endings.tobytes():
            self.show_state()
        return infos


class TurnBasedAgents(JointEnv):
    INTERFACE = "The agents take turns, by PettingZoo's AEC interface, and each turn is a step."

    def start(self, seed: int | None) -> Mapping[Any, Any]:
        self.inner.reset(seed=seed)
        return dict(self.inner.infos)

    def show_start(self) -> None:
        self.show_turn()

    def show_turn(self) -> None:
        env = self.inner
        keys = env.agents
        mover = self.mover = self.agent(env.agent_selection) if keys else None
        for agent in map(self.agent, keys):
            self.statuses[agent.seat] = Status.ACTING if agent is mover else Status.WAITING
            self.show(agent, env.observe(agent.key), env.infos.get(agent.key), agent is mover)
        if keys:
            self.show_state()

    def end(self, agent: Agent, terminated: bool) -> None:
        self.statuses[agent.seat] = Status.ABSENT
        self.endings[agent.seat] = Ending.TERMINATED if terminated else Ending.TRUNCATED
        if not terminated:
            self.show(agent, self.inner.observe(agent.key), self.inner.infos.get(agent.key), False)
            self.show_state()

    def advance(self, actions: Mapping[str, Any], is_last: bool) -> Mapping[Any, Any]:
        env = self.inner
        assert self.mover is not None
        env.step(actions[self.mover.name])
        infos = dict(env.infos)
        # last() has an agent's rewards since its turn before. One who has ended is visited once more, for just that.
        for _ in range(len(self.agents) + 1):
            if not env.agents:
                break
            agent = self.agent(env.agent_selection)
            _, reward, terminated, truncated, _ = env.last(observe=False)
            self.rewards[agent.seat] += np.asarray(reward).item()
            if not (terminated or truncated):
                break
            self.end(agent, terminated)
            env.step(None)
        else:
            raise Refusal("an agent that has ended stays among the agents; call _was_dead_step() when it is stepped")
        staying = set(env.agents)
        for agent in self.agents.values():
            if is_last and agent.key in staying:
                if agent.key != env.agent_selection:
                    self.rewards[agent.seat] += np.asarray(env._cumulative_rewards[agent.key]).item()
                self.end(agent, env.terminations[agent.key])
            elif agent.key not in staying and self.statuses[agent.seat] != Status.ABSENT:
                self.end(agent, True)
        if not is_last:
            self.show_turn()
        return infos
