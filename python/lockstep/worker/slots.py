"""What a worker does alike for every kind of environment."""

from __future__ import annotations

import abc
import contextlib
import json
import random
import sys
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from gymnasium import Space

from . import goals, masks, normalizers
from . import trace as tracing
from .actions import Actions, legal_row
from .config import EnvConfig
from .exchange import Exchange
from .info_totals import InfoTotals
from .layers import Layers
from .observations import Array, Refusal, entries_of, notes_on_left_out

Info = dict[str, Any]
SUCCESS = "is_success"
TRACED_STEPS = 8


def seed_globals(seed: int) -> None:
    """For environments that draw from these and not from their own np_random."""
    random.seed(seed)
    np.random.seed(seed)


def versions() -> dict[str, str]:
    """Of Python, and of the packages that have been imported."""
    found = {"python": sys.version.split()[0]}
    for name, module in list(sys.modules.items()):
        version = getattr(module, "__dict__", {}).get("__version__")
        if isinstance(version, str) and name.isidentifier() and name not in sys.stdlib_module_names:
            found[name] = version
    return found


class Slots(abc.ABC):
    """Each method that takes a range is a command of the rank's."""

    def __init__(self, exchange: Exchange, config: EnvConfig, description: Any, numbers: list[int]) -> None:
        self.exchange = exchange
        self.config = config
        self.description = description
        self.numbers = numbers  # of its slots, in the whole job
        self.activity = "starting"
        self.config_is_at_fault = False
        self.goals: goals.Goals | None = None
        self.missing_for_goals = ""
        self.mask_source: masks.Source | None = None
        self.has_warned_of_final_mask = False
        self.layers: Layers = []  # of the first slot
        self.info_totals = InfoTotals(exchange, config.metrics) if config.metrics else None
        self.resuming: Any = None  # what the trial worker's describe_resuming() gave
        self.curricula: list[Callable[[int, int], object]] = []
        self.told: tuple[int, int] | None = None

    @abc.abstractmethod
    def make(self, slots: range) -> None: ...

    @abc.abstractmethod
    def reset(self, slots: range) -> None: ...

    @abc.abstractmethod
    def step(self, slots: range) -> None: ...

    @abc.abstractmethod
    def close(self) -> None: ...

    @abc.abstractmethod
    def ask_for_mask(self, slot: int) -> Any:
        """Where the mask comes from a method."""

    def tell_progress(self) -> None:
        step, total_steps = self.exchange.progress[:2].tolist()
        if total_steps and self.told != (step, total_steps):
            self.activity, self.told = "set_training_step()", (step, total_steps)
            for method in self.curricula:
                method(step, total_steps)

    def describe_resuming(self, notes: list[str]) -> Any:
        """None if its episodes cannot go on after a resume. The next three are then never asked for."""
        return None

    def save(self, one: range) -> None:
        raise NotImplementedError

    def load(self, one: range) -> None:
        raise NotImplementedError

    def resume(self, slots: range) -> None:
        """After each has been loaded. Those that cannot go on start an episode from their seeds."""
        raise NotImplementedError

    # These three are asked only of a trial worker, while it has one slot.

    @abc.abstractmethod
    def last_start(self) -> tuple[Any, Info]:
        """The observation and info of the last reset."""

    @abc.abstractmethod
    def trial_reset(self) -> None:
        """With the same seeds each time."""

    @abc.abstractmethod
    def trial_step(self, row: Array) -> tuple[Any, bool, Info]:
        """The true observation and info of the step, and whether it ended the episode."""

    def trial_row(self, observation: Any, info: Info, generator: np.random.Generator | None = None) -> Array:
        mask = self.mask_of(0, observation, info) if self.mask_source else None
        return legal_row(self.description["actions"], mask, generator)

    def tells_success(self) -> bool:
        """Whether the info of a reset or of the step after it has SUCCESS."""
        observation, info = self.last_start()
        self.activity = "step()"
        return SUCCESS in info or SUCCESS in self.trial_step(self.trial_row(observation, info))[-1]

    def trace(self) -> tuple[tracing.Trace, Any, Info]:
        """Takes the same few steps each time. Also gives the last one's observation and info."""
        self.activity = "reset()"
        self.trial_reset()
        observation, info = self.last_start()
        self.activity = "step()"
        trace, generator = tracing.Trace(self.layers), np.random.default_rng(0)
        with trace.recording():
            for _ in range(TRACED_STEPS):
                observation, ended, info = self.trial_step(self.trial_row(observation, info, generator))
                if ended:
                    break
        return trace, observation, info

    def check_wrappers(self) -> None:
        if self.config.keeps_stateful_wrappers:
            return
        if tracing.has_unknown_wrappers(self.layers) or any(map(normalizers.normalized_by, self.layers)):
            first, again = self.trace()[0], self.trace()[0]
            with self.blaming_config("examining the wrappers"):
                tracing.refuse_changes_to_normalized(first)
                tracing.refuse_state(first, again)

    def describe_goals(self, notes: list[str]) -> dict[str, Any]:
        if self.goals is None:
            notes += [f"No goals, since {self.missing_for_goals}."] if self.missing_for_goals else []
            return {"has_goal_endings": False, "goal_fault": ""}
        trace, observation, info = self.trace()
        fault = self.goals.fault(trace, observation, info)
        why_kept = self.goals.why_endings_are_kept(observation)
        notes += [self.goals.note(why_kept), *([f"Relabelled rewards would be wrong: {fault}."] if fault else [])]
        return {"has_goal_endings": not why_kept, "goal_fault": fault}

    def notes(self) -> list[str]:
        """For the user, on what was inferred."""
        lines = []
        if self.config.family == "gymnasium" and not self.config.id.endswith(self.config.versioned_id()):
            lines.append(f"{self.config.id} is taken as its newest version, {self.config.versioned_id()}.")
        lines += notes_on_left_out(self.observation_space)
        if self.mask_source:
            lines.append(f"The action mask comes from {self.mask_source}.")
        elif not self.actions.maskable and any(entry.keys[:1] == (masks.KEY,) for entry in self.entries):
            lines.append(f"Observation entry {masks.KEY} masks nothing, since the actions are a Box.")
        return lines + normalizers.notes(self.layers)

    def describe_gpu_arrays(self) -> dict[str, Any]:
        return {}

    def describe(self) -> str:
        found = {"description": self.description, "tells_success": self.tells_success()}
        on_resuming: list[str] = []
        found["resuming"] = self.describe_resuming(on_resuming)
        found["versions"] = versions()
        found["frame_shape"] = self.frame(0).shape if self.config.renders else []
        found["ranges"] = [entry.value_range() for entry in self.entries]
        found["needs_observation_normalizer"] = normalizers.replaces(self.layers, normalizers.OBSERVATIONS)
        found["needs_reward_normalizer"] = normalizers.replaces(self.layers, normalizers.REWARDS)
        self.check_wrappers()
        found |= self.describe_gpu_arrays()
        notes = self.notes() + on_resuming
        return json.dumps(found | self.describe_goals(notes) | {"notes": notes})

    def render(self, slot: int) -> Any:
        return None

    def frame(self, slot: int) -> Array:
        self.exchange.current_slot[0] = slot
        with self.blaming_config("render()"):
            pixels = np.atleast_3d(self.render(slot))
            if pixels.dtype == object or pixels.ndim != 3 or pixels.shape[2] not in (1, 3, 4):
                raise Refusal("render() gave no image with render_mode='rgb_array', so there can be no video")
        return np.broadcast_to(pixels[..., :3], (*pixels.shape[:2], 3)).astype(np.uint8)

    def reward_goals(self, rows: range) -> None:
        assert self.goals is not None
        self.answer_for_goals(rows, goals.REWARD, self.goals.rewards)

    def terminate_goals(self, rows: range) -> None:
        assert self.goals is not None
        self.answer_for_goals(rows, goals.TERMINATED, self.goals.endings)

    def answer_for_goals(self, rows: range, method: str, answer: Callable[[Array, Array], Array]) -> None:
        shared, part = self.exchange, slice(rows.start, rows.stop)
        shared.current_slot[0] = 0
        with self.blaming_config(f"{method}()"):
            shared.goal_rewards[part] = answer(shared.achieved_goals[part], shared.desired_goals[part])

    @contextlib.contextmanager
    def blaming_config(self, activity: str) -> Iterator[None]:
        self.activity, self.config_is_at_fault = activity, True
        yield
        self.config_is_at_fault = False

    def replace_normalizers(self, env: Any) -> None:
        if not self.config.keeps_stateful_wrappers:
            normalizers.take_out(env)

    def read_actions(self, space: Space[Any]) -> None:
        with self.blaming_config("reading the action space"):
            self.actions = Actions(space, self.config.rescale_actions)
            if masks.is_named(self.config.mask) and not self.actions.maskable:
                raise Refusal(f"env.mask applies to discrete actions, and the action space is {space}")

    def read_observations(
        self, space: Space[Any], has_method: Callable[[str], bool], first_info: Info, mask_setting: str = ""
    ) -> None:
        with self.blaming_config("reading the observation space"):
            self.observation_space = space
            self.entries = list(entries_of(space, self.config.check_integers))
            if not self.entries:
                raise Refusal(
                    f"the observation space {space!r:.200} holds no numbers; use env.wrappers to turn it into a Box, "
                    "Discrete, MultiDiscrete or MultiBinary"
                )
            source = None
            if self.actions.maskable:
                source = masks.find_source(mask_setting or self.config.mask, space, has_method, first_info)
            if source and source.place is masks.Place.OBSERVATION:
                self.entries = [entry for entry in self.entries if entry.keys[0] != source.name] or self.entries
            self.mask_source = source
            self.masks_by_method = source is not None and source.place is masks.Place.METHOD
            self.may_miss_mask = source is None and self.actions.maskable and self.config.mask != "none"
            if self.goals is None:
                self.goals, self.missing_for_goals = goals.find(self.layers, space, self.entries)

    def spaces_found(self, masked: bool, stacks_frames: bool) -> dict[str, Any]:
        return {
            "observations": [entry.describe(stacks_frames) for entry in self.entries],
            "actions": [head | {"masked": masked and not head["low"]} for head in self.actions.describe()],
            "has_goals": self.goals is not None,
        }

    def agree_on(self, found: dict[str, Any]) -> None:
        self.description = self.description or found
        if found != self.description:
            with self.blaming_config("comparing the spaces"):
                raise Refusal(f"all instances must have the same spaces, but one has {self.description}, this {found}")

    def find_records(self) -> None:
        if self.exchange.has_records():
            self.observations = self.exchange.entry_rows("observations", self.entries)
            self.final_observations = self.exchange.entry_rows("final_observations", self.entries)
            masked_options = sum(head["size"] for head in self.description["actions"] if head["masked"])
            self.mask_rows = self.exchange.mask_rows("observations", masked_options)
            self.final_mask_rows = self.exchange.mask_rows("final_observations", masked_options)

    def mask_of(self, slot: int, observation: Any, info: Info) -> Array:
        assert self.mask_source is not None
        given = self.ask_for_mask(slot) if self.masks_by_method else self.mask_source.read(observation, info)
        return self.actions.flat_mask(given)

    def final_mask(self, slot: int, observation: Any, info: Info, has_restarted: bool) -> Array | None:
        """None if the environment does not give it."""
        assert self.mask_source is not None
        if self.masks_by_method and has_restarted:
            return self.actions.flat_mask(info[masks.KEY]) if masks.KEY in info else None
        if self.mask_source.place is masks.Place.INFO and self.mask_source.name not in info:
            if not self.has_warned_of_final_mask:
                self.has_warned_of_final_mask = True
                problem = f"{self.mask_source} is missing at the end of a truncated episode"
                print(f"warning: {problem}; the mask of the step before stands in", file=sys.stderr)
            return None
        return self.mask_of(slot, observation, info)

    def end_episode(self, slot: int, observation: Any, info: Info, has_restarted: bool = False) -> None:
        for entry, rows in self.final_observations:
            entry.write(rows, slot, observation)
        self.exchange.succeeded[slot] = bool(info.get(SUCCESS, False))
        if self.mask_source:
            # Nothing follows a termination, and many environments cannot tell what would be legal there.
            mask = None if self.exchange.terminated[slot] else self.final_mask(slot, observation, info, has_restarted)
            masks.write(self.final_mask_rows[slot], self.mask_rows[slot] if mask is None else mask)

    def publish(self, slot: int, observation: Any, info: Info) -> None:
        for entry, rows in self.observations:
            entry.write(rows, slot, observation)
        if self.mask_source:
            masks.write(self.mask_rows[slot], self.mask_of(slot, observation, info))
        elif self.may_miss_mask and masks.KEY in info:
            raise masks.given_late()
