"""Finds which actions are legal, by whichever of the usual conventions an environment follows."""

from __future__ import annotations

import enum
from collections.abc import Callable
from typing import Any, NamedTuple

from gymnasium import spaces

from .observations import Array, Refusal

KEY = "action_mask"
METHOD = "action_masks"
PGX_KEY = "legal_action_mask"  # which EnvPool's board games have too


class Place(enum.Enum):
    OBSERVATION = "observation[{!r}]"
    METHOD = "the method {}()"
    INFO = "info[{!r}]"


class Source(NamedTuple):
    place: Place
    name: str

    def __str__(self) -> str:
        return self.place.value.format(self.name)

    def read(self, observation: Any, info: dict[str, Any]) -> Any:
        """Not for a method, which only the slots know how to call."""
        try:
            return (info if self.place is Place.INFO else observation)[self.name]
        except KeyError:
            raise Refusal(f"{self} is missing, although the first reset() gave one") from None


def given_late() -> Refusal:
    return Refusal(f"info[{KEY!r}] is given now but was not by the first reset(); give it there too")


def candidates(setting: str) -> list[Source]:
    """Where env.mask says to look, in order."""
    standard = [Source(Place.OBSERVATION, KEY), Source(Place.METHOD, METHOD), Source(Place.INFO, KEY)]
    further = [Source(Place.OBSERVATION, PGX_KEY), Source(Place.INFO, PGX_KEY)]
    known: dict[str, list[Source]] = {"auto": standard + further, "standard": standard, "none": []}
    return known.get(setting, [Source(place, setting) for place in Place])


def find_source(
    setting: str, space: spaces.Space[Any], has_method: Callable[[str], bool], first_info: dict[str, Any]
) -> Source | None:
    offers: dict[Place, Callable[[str], bool]] = {
        Place.OBSERVATION: lambda name: isinstance(space, spaces.Dict) and name in space.spaces,
        Place.METHOD: has_method,
        Place.INFO: lambda name: name in first_info,
    }
    found = next((source for source in candidates(setting) if offers[source.place](source.name)), None)
    if found is None and is_named(setting):
        raise Refusal(
            f"env.mask is {setting!r}, but no key of the observation, no method and no key of reset()'s info has that "
            "name; use one that does, or auto, standard or none"
        )
    return found


def is_named(setting: str) -> bool:
    return setting not in ("auto", "standard", "none")


def write(row: Array, flat: Array) -> None:
    if flat.size != row.size:
        raise Refusal(f"the action mask has {flat.size} values, but the action space has {row.size} options")
    row[:] = flat
