"""From what predict() is given to the inputs of the ONNX model."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from .worker import masks
from .worker.actions import flatten
from .worker.observations import Array, Keys, name_of

AGENT_ID, ACTING = "agent_id", "acting"  # as in agent_groups.hpp
ONNX_TYPES = {"float": "float32", "double": "float64"}


def parts_of(value: Any, keys: Keys, names: set[str]) -> Iterator[tuple[str, Any]]:
    """By the names that entries have in a checkpoint."""
    if isinstance(value, Mapping):
        for key, inner in value.items():
            yield from parts_of(inner, (*keys, key), names)
    elif isinstance(value, tuple) and name_of(keys) not in names:
        for index, inner in enumerate(value):
            yield from parts_of(inner, (*keys, index), names)
    else:
        yield name_of(keys), value


class Input:
    def __init__(self, entry: str, node: Any, image: Mapping[str, Any] | None) -> None:
        self.entry = entry
        self.name: str = node.name
        self.shape = tuple(node.shape[1:])
        kind = node.type.removeprefix("tensor(").removesuffix(")")
        self.dtype = np.dtype(ONNX_TYPES.get(kind, kind))
        self.may_be_channels_last = image is not None and image["channels_first"] and len(self.shape) == 3

    def rows(self, given: Any) -> tuple[Array, bool]:
        """Also whether it was a batch."""
        value = np.asarray(given)
        if self.may_be_channels_last and self.shape != value.shape[-3:] == (*self.shape[1:], self.shape[0]):
            value = np.moveaxis(value, -1, -3)  # as Stable-Baselines3 does
        if self.shape == (1,) and value.ndim <= 1 and value.shape != (1,):
            value = value[..., None]  # of a Box with no dimensions
        if self.shape not in (value.shape, value.shape[1:]):
            raise ValueError(
                f"observation entry {self.entry} has shape {value.shape}; expected {self.shape}, or a batch of those. "
                "Note that reset() returns the observation and the info"
            )
        rows = value.astype(self.dtype, copy=False)
        if self.dtype.kind != "f" and rows is not value and not np.array_equal(rows, value):
            raise ValueError(f"observation entry {self.entry} has values that its type {self.dtype} cannot hold")
        return np.ascontiguousarray(rows.reshape(-1, *self.shape)), value.shape != self.shape


class Inputs:
    def __init__(self, description: dict[str, Any], nodes: list[Any]) -> None:
        hidden = {*description["unseen"], *description.get("privileged", [])}
        entries = [entry["name"] for entry in description["observations"] if entry["name"] not in hidden]
        widths = {node.name: node.shape[1] for node in nodes if node.name in ("mask", "state")}
        observed = [node for node in nodes if node.name not in widths]
        images = description.get("images", {})
        self.inputs = [Input(entry, node, images.get(entry)) for entry, node in zip(entries, observed, strict=True)]
        self.agents: list[str] = description.get("agents", [])
        self.added = {AGENT_ID, ACTING} & set(entries) if self.agents else set()
        self.names = set(entries if self.agents else (entry["name"] for entry in description["observations"]))
        self.mask_width: int = widths.get("mask", 0)
        self.state_width: int = widths.get("state", 0)

    def added_entries(self, agent: Any, acting: bool) -> dict[str, int]:
        """Those that Lockstep adds to an agent's own."""
        is_known = str(agent) in self.agents
        if not is_known and (agent is not None or AGENT_ID in self.added):
            raise ValueError(f"agent is {agent!r}; this policy plays {', '.join(self.agents) or 'a single agent'}")
        values = {AGENT_ID: self.agents.index(str(agent)) if is_known else 0, ACTING: int(acting)}
        return {name: values[name] for name in self.added}

    def feeds(
        self, observation: Any, state: Any, episode_start: Any, mask: Any, added: dict[str, int]
    ) -> tuple[dict[str, Array], bool]:
        """Also whether the observation was a batch."""
        parts = dict(parts_of(observation, (), self.names))
        if len(self.names - self.added) == 1 and not isinstance(observation, Mapping | tuple):
            parts = dict.fromkeys(self.names - self.added, observation)
        missing = [each for each in self.inputs if each.entry in added and each.entry not in parts]
        feeds, forms = {}, set()
        for each in (each for each in self.inputs if each not in missing):
            if each.entry not in parts:
                raise ValueError(
                    f"the observation has no entry {each.entry}, but {', '.join(parts)}. "
                    "Note that reset() returns the observation and the info"
                )
            feeds[each.name], is_batch = each.rows(parts[each.entry])
            forms.add((len(feeds[each.name]), is_batch))
        if len(forms) > 1:
            raise ValueError("the observation's entries must be all single, or all batches of one size")
        rows, is_batch = forms.pop()
        feeds |= {each.name: np.full((rows, *each.shape), added[each.entry], each.dtype) for each in missing}
        if self.mask_width:
            feeds["mask"] = self.mask_rows(observation, mask, rows, is_batch)
        elif mask is not None:
            raise ValueError("this policy was trained without action masks, and so takes none")
        if self.state_width:
            feeds["state"] = np.zeros((rows, self.state_width), np.float32)
            if state is not None:
                feeds["state"][:] = state[0]
            if episode_start is not None:
                feeds["state"][np.broadcast_to(np.asarray(episode_start, bool), rows)] = 0
        return feeds, is_batch

    def mask_rows(self, observation: Any, mask: Any, rows: int, is_batch: bool) -> Array:
        if mask is None and isinstance(observation, Mapping):
            mask = observation.get(masks.KEY, observation.get(masks.PGX_KEY))
        if mask is None:
            return np.ones((rows, self.mask_width), bool)
        legal = np.asarray(mask if is_batch else flatten(mask), bool)
        if legal.size != rows * self.mask_width:
            raise ValueError(f"the action mask has shape {legal.shape}; expected {self.mask_width} values for each row")
        return legal.reshape(rows, self.mask_width)
