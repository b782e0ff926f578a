"""What a rank gives Python to run: it imports the worker from the source that the rank sent, and starts it."""

from __future__ import annotations

import importlib
import json
import os
import sys
from importlib.machinery import ModuleSpec
from types import ModuleType

STARTUP = 6  # the descriptor of a JSON file
# Not its name in the source tree, which would hide any installed `lockstep` from the environment.
PACKAGE = "_lockstep_worker"


class EmbeddedModules:
    def __init__(self, sources: dict[str, str]) -> None:
        self.sources = {f"{PACKAGE}.{name}".removesuffix(".__init__"): text for name, text in sources.items()}

    def find_spec(self, name: str, path: object, target: object = None) -> ModuleSpec | None:
        if name not in self.sources:
            return None
        return ModuleSpec(name, self, is_package=name == PACKAGE)  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        exec(compile(self.sources[module.__name__], module.__name__, "exec"), vars(module))


def start() -> None:
    with os.fdopen(STARTUP, encoding="utf-8") as file:
        startup = json.load(file)
    sys.meta_path.insert(0, EmbeddedModules(startup.pop("modules")))
    importlib.import_module(f"{PACKAGE}.main").main(startup)


if __name__ == "__main__":
    start()
