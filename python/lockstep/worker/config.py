"""What the config says of the environment."""

from __future__ import annotations

import importlib
from typing import Any

from gymnasium.envs import registration


def decode(value: Any) -> Any:
    """A config value, from the form that python_settings.cpp gives it."""
    if isinstance(value, list):
        return [decode(item) for item in value]
    if not isinstance(value, dict):
        return value
    if "int" in value:
        return int(value["int"])
    if "float" in value:
        return float(value["float"].replace(".inf", "inf").replace(".nan", "nan"))
    items = decode(value["dict"])
    return dict(zip(items[::2], items[1::2], strict=True))


class EnvConfig:
    """Options and wrappers are decoded anew for each instance, which may change what it is given."""

    def __init__(self, encoded: dict[str, Any]) -> None:
        self.encoded = encoded
        self.family: str = encoded["family"]
        self.id: str = encoded["id"]
        self.vector: bool = encoded["vector"]
        self.rescale_actions: bool | None = encoded["rescale_actions"]
        self.metrics: list[str] = encoded["metrics"]
        self.mask: str = encoded["mask"]
        self.autoreset: str = encoded["autoreset"]
        self.keeps_stateful_wrappers: bool = encoded["stateful_wrappers"] == "keep"
        self.check_integers: bool = encoded["check_integers"]
        self.api: str = encoded["api"]
        self.gives_state: bool = encoded["gives_state"]
        # ale-py's vector environment and pysc2 have no render_mode.
        self.renders: bool = encoded["renders"] and self.family in ("gymnasium", "python", "pettingzoo", "envpool")

    def versioned_id(self) -> str:
        """A Gymnasium id without its module, which is imported. As in gymnasium.make, no version means the newest."""
        module, _, name = self.id.rpartition(":")
        if module:
            importlib.import_module(module)
        namespace, base, version = registration.parse_env_id(name)
        if version is None:
            version = registration.find_highest_version(namespace, base)
        return registration.get_env_id(namespace, base, version)

    def options(self) -> dict[str, Any]:
        options = {str(name): value for name, value in decode(self.encoded["options"]).items()}
        return options | ({"render_mode": "rgb_array"} if self.renders else {})

    def wrappers(self) -> list[str | dict[str, Any]]:
        return list(decode(self.encoded["wrappers"]))
