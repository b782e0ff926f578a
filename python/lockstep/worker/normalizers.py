"""Takes out Gymnasium's normalising wrappers, whose statistics no checkpoint or exported policy would hold.

Lockstep's own normalisers do their work. A wrapper is bypassed where it stands, since the user's code may hold it.
"""

from __future__ import annotations

from typing import Any

import gymnasium
import numpy as np
from gymnasium import vector, wrappers

from .layers import Layers, is_wrapper, layers_of, paths_of
from .observations import Array, Refusal

OBSERVATIONS, REWARDS = "observations", "rewards"
NORMALIZERS: dict[str, tuple[type, ...]] = {
    OBSERVATIONS: (wrappers.NormalizeObservation, wrappers.vector.NormalizeObservation),
    REWARDS: (wrappers.NormalizeReward, wrappers.vector.NormalizeReward),
}
# Wrappers that apply a function, and its name.
FUNCTIONS: dict[str, dict[type, str]] = {
    OBSERVATIONS: {gymnasium.ObservationWrapper: "observation", vector.VectorObservationWrapper: "observations"},
    REWARDS: {gymnasium.RewardWrapper: "reward", vector.VectorRewardWrapper: "rewards"},
}
# These move or add numbers, so it does not matter on which side of them the normalising happens.
REARRANGING = (
    wrappers.DelayObservation,
    wrappers.FlattenObservation,
    wrappers.FrameStackObservation,
    wrappers.ReshapeObservation,
    wrappers.TimeAwareObservation,
)
PROBES = np.array([-(2**24), -64, -3, -0.5, 0, 0.25, 2, 32, 2**24], np.float32)
KEEP = "env.stateful_wrappers=keep trains with it all the same, with scores and exports that depend on its state"


def normalized_by(layer: Any) -> str | None:
    return next((what for what, kinds in NORMALIZERS.items() if isinstance(layer, kinds)), None)


def is_bypassed(layer: Any) -> bool:
    return "lockstep_bypassed" in vars(layer)


def bypass(layer: Any) -> None:
    layer.lockstep_bypassed = True
    layer.step = lambda action: layer.env.step(action)
    layer.reset = lambda **arguments: layer.env.reset(**arguments)


def depends_on_scale(layer: Any, normalizer: Any, what: str) -> Refusal:
    return Refusal(
        f"{type(layer).__name__} changes the {what} of {type(normalizer).__name__}, whose statistics cannot be saved "
        f"or exported, so Lockstep cannot take its place; apply it before the normaliser or leave the normaliser out. "
        f"{KEEP}"
    )


def responses(layer: Any, method: str, what: str) -> Array | None:
    """A row of what a wrapper's function gives for each of PROBES; None if it cannot take them."""
    shape = layer.env.observation_space.shape if what == OBSERVATIONS else getattr(layer, "num_envs", ())
    try:
        return np.array([np.ravel(getattr(layer, method)(np.full(shape, value))) for value in PROBES], np.float32)
    except Exception:
        return None


def follow(layer: Any, normalizer: Any, what: str) -> None:
    """For a wrapper around a normaliser. The usual clipping goes with it, since Lockstep's normalisers clip too."""
    method = next((name for kind, name in FUNCTIONS[what].items() if isinstance(layer, kind)), None)
    if method is None or isinstance(layer, REARRANGING) or is_bypassed(layer):
        return
    given = responses(layer, method, what)
    if given is None or (given != np.clip(PROBES[:, None], given[0], given[-1])).any() or (given[0] >= given[-1]).any():
        raise depends_on_scale(layer, normalizer, what)
    if (given != PROBES[:, None]).any():
        bypass(layer)


def refuse_unreachable(innermost: Any) -> None:
    if isinstance(innermost, vector.AsyncVectorEnv):
        for name, statistics in (("NormalizeObservation", "obs_rms"), ("NormalizeReward", "return_rms")):
            if any(innermost.call("has_wrapper_attr", statistics)):
                raise Refusal(f"{name} runs in an AsyncVectorEnv's processes, out of reach; leave it out. {KEEP}")
    for name, held in vars(innermost).items():
        for layer in layers_of(held):
            if normalized_by(layer):
                raise Refusal(
                    f"{type(innermost).__name__}.{name} holds a {type(layer).__name__}, whose statistics cannot be "
                    f"saved or exported; leave it out, or put it around the whole environment. {KEEP}"
                )


def take_out(env: Any) -> None:
    """It may be called again once further wrappers have been applied."""
    for layers in paths_of(env):
        refuse_unreachable(layers[-1])
        for place, layer in reversed(list(enumerate(layers))):
            if (what := normalized_by(layer)) is None:
                continue
            plain = next(kind for kind in NORMALIZERS[what] if isinstance(layer, kind))
            for name in ("step", "reset", "observation", "observations", "normalize"):
                if getattr(type(layer), name, None) is not getattr(plain, name, None):
                    raise Refusal(
                        f"{type(layer).__name__} is a {plain.__name__} with a {name}() of its own, so Lockstep's "
                        f"normaliser cannot take its place; use the plain one or none. {KEEP}"
                    )
            bypass(layer)
            for outer in layers[:place]:
                if not normalized_by(outer):
                    follow(outer, layer, what)
    restore_space(layers_of(env))


def restore_space(layers: Layers) -> None:
    """Shows the raw type and bounds again, as far in as no wrapper has built its own space on the normalised one."""
    for layer in filter(is_wrapper, layers):
        if is_bypassed(layer) and isinstance(layer, gymnasium.Wrapper):
            layer.observation_space = None  # type: ignore[assignment]
        elif vars(layer).get("_observation_space") is not None:
            return


def replaces(layers: Layers, what: str) -> bool:
    return any(is_bypassed(layer) and normalized_by(layer) == what for layer in layers)


def notes(layers: Layers) -> list[str]:
    instead = {
        OBSERVATIONS: "algorithm.normalize_observations is on instead, and is saved and exported with the policy",
        REWARDS: "returns are raw, and for ppo and a2c algorithm.normalize_rewards is on instead",
        None: "it only clipped normalised values, as Lockstep's normaliser does",
    }
    lines = []
    for layer in layers[::-1]:
        if is_bypassed(layer):
            lines.append(f"{type(layer).__name__} is taken out: {instead[normalized_by(layer)]}.")
        elif normalized_by(layer):
            lines.append(
                f"{type(layer).__name__} is kept: each instance has statistics of its own, which are not saved."
            )
    return lines
