"""StarCraft II through pysc2: feature planes, and a masked function with its arguments."""

from __future__ import annotations

import importlib
import importlib.metadata
import os
import pkgutil
import random
from typing import Any
from unittest import mock

import gymnasium
import numpy as np
from gymnasium.spaces import Box, Dict, MultiBinary, MultiDiscrete

from . import masks
from .observations import Array, Refusal
from .pools import refuse_options
from .singles import Env, SingleSlots

GRIDS = {"screen": "screen", "screen2": "screen", "minimap": "minimap"}  # of the spatial arguments
MOST_CLASSES = 32  # of a plane that is shown by default: each class is an input channel, and unit_type has 1,962


def import_pysc2() -> Any:
    """Its last release predates both Python 3.11, whose shuffle takes one argument, and protobuf 4."""
    if int(importlib.metadata.version("protobuf").split(".")[0]) >= 4:
        os.environ.setdefault("PROTOCOL_BUFFERS_PYTHON_IMPLEMENTATION", "python")
    os.environ.setdefault("PYGAME_HIDE_SUPPORT_PROMPT", "1")
    with mock.patch.object(random, "shuffle", lambda *_: None):  # it would order the colours of pysc2's viewer
        importlib.import_module("pysc2.env.sc2_env")
    importlib.import_module("absl.flags").FLAGS.mark_as_parsed()
    return importlib.import_module("pysc2")


pysc2 = import_pysc2()


def classes_of(plane: Any) -> int:
    return int(plane.scale) if plane.type == pysc2.lib.features.FeatureType.CATEGORICAL else 0


def choose_planes(option: str, names: list[str] | None, offered: Any) -> list[Any]:
    if names is None:
        return [plane for plane in offered if classes_of(plane) <= MOST_CLASSES]
    if not isinstance(names, list) or not names or not set(names) <= set(offered._fields):
        raise Refusal(f"env.options.{option} is {names}; give a list of some of {', '.join(offered._fields)}")
    return [getattr(offered, name) for name in names]


def member(option: str, name: str, kinds: Any) -> Any:
    if name not in kinds.__members__:
        raise Refusal(f"env.options.{option} is {name!r}; use one of {', '.join(kinds.__members__)}")
    return kinds[name]


class StarCraft(gymnasium.Env[dict[str, Array], Array]):
    """An action has a value for every type of argument, and those that its function takes are passed on."""

    def __init__(
        self,
        map_name: str,
        resolution: int = 32,
        screen_features: list[str] | None = None,
        minimap_features: list[str] | None = None,
        race: str = "terran",
        bot_race: str = "random",
        bot_difficulty: str = "very_easy",
        env_class: str = "pysc2.env.sc2_env:SC2Env",
        **options: Any,
    ) -> None:
        sc2, features = pysc2.env.sc2_env, pysc2.lib.features
        self.side = resolution
        self.planes = {
            "screen": choose_planes("screen_features", screen_features, features.SCREEN_FEATURES),
            "minimap": choose_planes("minimap_features", minimap_features, features.MINIMAP_FEATURES),
        }
        players = [sc2.Agent(member("race", race, sc2.Race))]
        if pysc2.maps.get(map_name).players > 1:
            difficulty = member("bot_difficulty", bot_difficulty, sc2.Difficulty)
            players.append(sc2.Bot(member("bot_race", bot_race, sc2.Race), difficulty))
        interface = sc2.AgentInterfaceFormat(sc2.Dimensions(screen=resolution, minimap=resolution))
        make = pkgutil.resolve_name(env_class)
        self.game = make(map_name=map_name, players=players, agent_interface_format=interface, **options)

        [spec] = self.game.action_spec()
        self.functions = list(spec.functions)
        self.arguments = list(spec.types)
        sizes = [np.prod(argument.sizes) for argument in self.arguments]
        self.action_space = MultiDiscrete([len(self.functions), *sizes])
        most = np.iinfo(np.uint16).max
        parts: dict[str, gymnasium.Space[Any]] = {
            name: Box(0, most, (len(planes), resolution, resolution), np.uint16) for name, planes in self.planes.items()
        }
        parts["player"] = Box(0, np.inf, tuple(self.game.observation_spec()[0]["player"]))
        self.observation_space = Dict(parts | {masks.KEY: MultiBinary(len(self.functions))})

    def observe(self, seen: Any) -> dict[str, Array]:
        parts = {
            name: np.asarray(seen[f"feature_{name}"])[[plane.index for plane in planes]]
            for name, planes in self.planes.items()
        }
        legal = np.zeros(len(self.functions), bool)
        legal[np.asarray(seen["available_actions"])] = True
        return parts | {"player": np.log1p(np.asarray(seen["player"])), masks.KEY: legal}

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[dict[str, Array], dict[str, Any]]:
        return self.observe(self.game.reset()[0].observation), {}

    def step(self, action: Array) -> tuple[dict[str, Array], float, bool, bool, dict[str, Any]]:
        function, *values = action.tolist()
        given = {
            argument.name: [value % self.side, value // self.side] if argument.name in GRIDS else [value]  # (x, y)
            for argument, value in zip(self.arguments, values, strict=True)
        }
        call = pysc2.lib.actions.FunctionCall(function, [given[taken.name] for taken in self.functions[function].args])
        [result] = self.game.step([call])
        terminated = result.last() and result.discount == 0
        return self.observe(result.observation), result.reward, terminated, result.last() and not terminated, {}

    def close(self) -> None:
        self.game.close()


class StarCraftSlots(SingleSlots):
    def make_one(self) -> Env:
        options = self.config.options()
        refuse_options(options, {"players": "use race and bot_race", "agent_interface_format": "use resolution"})
        self.newest = StarCraft(self.config.id, **options)
        return self.newest

    def spaces_found(self, masked: bool, stacks_frames: bool) -> dict[str, Any]:
        found, game = super().spaces_found(False, False), self.newest
        for entry in found["observations"]:
            entry["plane_classes"] = [classes_of(plane) for plane in game.planes.get(entry["name"], [])]
        function, *heads = found["actions"]
        function.update(name="function", masked=True)
        for head, argument in zip(heads, game.arguments, strict=True):
            users = [int(user.id) for user in game.functions if argument.name in (taken.name for taken in user.args)]
            head.update(name=argument.name, used_by=users, grid=GRIDS.get(argument.name, ""))
        return found
