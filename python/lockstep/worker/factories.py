"""Environments that a class or a function makes: python:my_env.py:MyEnv, or python:package.module:make_env."""

from __future__ import annotations

import functools
import importlib
import importlib.util
import inspect
import os
import pickle
import pkgutil
import sys
from collections.abc import Callable
from pathlib import Path
from types import ModuleType
from typing import Any

import gymnasium
from gymnasium.vector import VectorEnv

from .agents import JointEnv, ParallelAgents, TurnBasedAgents
from .config import EnvConfig
from .observations import Refusal

CALLER = "(caller)"
# Names a temporary file that the Python API wrote for this job. No run folder or checkpoint can name one.
PICKLE_VARIABLE = "LOCKSTEP_ENV_PICKLE"


def callers_factory() -> Any:
    if PICKLE_VARIABLE not in os.environ:
        raise Refusal(
            "this environment was given to lockstep.train() as env=, and a run holds no code; give it again as env=, "
            "or name it, as in env.id=python:my_env.py:MyEnv"
        )
    with Path(os.environ[PICKLE_VARIABLE]).open("rb") as file:
        sys.path[:0] = pickle.load(file)
        return pickle.load(file)


def import_file(path: Path) -> ModuleType:
    if not path.is_file():
        raise Refusal(f"there is no file {path}; a config's path starts at its folder, and an override's at yours")
    sys.path.insert(0, str(path.parent))  # as for a script, so that it can import the files beside it
    name = path.stem if path.stem not in sys.modules else f"_environment_{path.stem}"
    spec = importlib.util.spec_from_file_location(name, path)
    assert spec is not None
    assert spec.loader is not None
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


@functools.cache
def find(name: str) -> Callable[..., Any]:
    factory: Any
    if name == CALLER:
        factory = callers_factory()
    else:
        place, _, attribute = name.rpartition(":")
        if not place:
            raise Refusal("expected a file or a module and a name in it, as in python:my_env.py:MyEnv")
        module = import_file(Path(place)) if place.endswith(".py") else importlib.import_module(place)
        factory = getattr(module, attribute, None)
        if not callable(factory):
            own = [key for key, value in vars(module).items() if callable(value) and inspect.getmodule(value) is module]
            raise Refusal(f"{place} has no class or function {attribute!r}; it has {', '.join(own) or 'none'}")
    return factory  # type: ignore[no-any-return]


def call(factory: Callable[..., Any], options: dict[str, Any]) -> Any:
    parameters = inspect.signature(factory).parameters.values()
    if not any(each.name == "render_mode" or each.kind is each.VAR_KEYWORD for each in parameters):
        options = {key: value for key, value in options.items() if key != "render_mode"}
    return factory(**options)


def require(env: Any, kind: type, advice: str) -> Any:
    if not isinstance(env, kind):
        raise Refusal(f"it made a {type(env).__name__}, and not a gymnasium {kind.__name__}; {advice}")
    return env


def wrap(env: Any, wrapper: str | dict[str, Any], package: str) -> Any:
    name, arguments = (wrapper, None) if isinstance(wrapper, str) else next(iter(wrapper.items()))
    return pkgutil.resolve_name(name if "." in name or ":" in name else f"{package}:{name}")(env, **(arguments or {}))


def find_in_module(name: str, api: str) -> Callable[..., Any]:
    """Of an id such as pettingzoo:mpe2.simple_spread_v3. PettingZoo's own need not start with its name."""
    package = name.partition(".")[0]
    if importlib.util.find_spec(package) is None and importlib.util.find_spec(f"pettingzoo.{package}") is not None:
        name = f"pettingzoo.{name}"
    elif importlib.util.find_spec(package) is None:
        raise Refusal(
            f"{sys.executable} has no module {package}; install it there, or give the whole name, "
            "as in pettingzoo:mpe2.simple_spread_v3 or pettingzoo:classic.tictactoe_v3"
        )
    parent = name.rpartition(".")[0]
    if parent and importlib.util.find_spec(name) is None:
        offered = [each.name for each in pkgutil.iter_modules(sys.modules[parent].__path__) if "_v" in each.name]
        raise Refusal(f"there is no module {name}; {parent} has {', '.join(offered) or 'no environment'}")
    module = importlib.import_module(name)
    wanted = {"auto": ["parallel_env", "env"], "parallel": ["parallel_env"], "aec": ["env"]}[api]
    factory = next((vars(module)[each] for each in wanted if each in vars(module)), None)
    if not callable(factory):
        raise Refusal(f"{name} has no {' or '.join(wanted)}(); see env.api, or use an id such as python:{name}:MyEnv")
    return factory  # type: ignore[no-any-return]


def kind_of_agents(env: Any) -> type[JointEnv] | None:
    """None unless it is a PettingZoo environment, which has then imported that package."""
    if (pettingzoo := sys.modules.get("pettingzoo")) is None:
        return None
    if isinstance(env, pettingzoo.ParallelEnv):
        return ParallelAgents
    return TurnBasedAgents if isinstance(env, pettingzoo.AECEnv) else None


def make_single(config: EnvConfig) -> gymnasium.Env[Any, Any]:
    """As in gymnasium.make, max_episode_steps adds a time limit, unless the factory has a parameter of that name."""
    factory = find_in_module(config.id, config.api) if config.family == "pettingzoo" else find(config.id)
    options = config.options()
    is_own = "max_episode_steps" in inspect.signature(factory).parameters
    limit = None if is_own else options.pop("max_episode_steps", None)
    env = call(factory, options)
    if kind_of_agents(env):
        for wrapper in config.wrappers():
            try:
                env = wrap(env, wrapper, "pettingzoo.utils")
            except AttributeError as error:
                if "module 'pettingzoo.utils'" not in str(error):
                    raise
                raise Refusal(
                    f"env.wrappers: {error}; name a wrapper of PettingZoo environments as module:name"
                ) from None
    if kind := kind_of_agents(env):
        return kind(env, config, limit)
    advice = "derive it from gymnasium.Env or PettingZoo's ParallelEnv or AECEnv, or for a VectorEnv set env.vector"
    single: gymnasium.Env[Any, Any] = require(env, gymnasium.Env, advice)
    return single if limit is None else gymnasium.wrappers.TimeLimit(single, limit)


def make_vector(name: str, options: dict[str, Any], count: int) -> Any:
    env = call(find(name), options | {"num_envs": count})
    return require(env, VectorEnv, "for a single environment leave env.vector out")
