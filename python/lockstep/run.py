"""A run folder."""

from __future__ import annotations

import json
import os
from pathlib import Path
from typing import Any

from . import program
from .errors import ConfigError
from .evaluation import evaluate
from .job import EnvMaker
from .policy import Policy, load


class Run:
    """What train() returns. Run(path, env) opens an earlier one; `env` is needed only to evaluate a run that had one.

    Attributes:
        path: The run folder.
        finished: False if train() stopped early, with a checkpoint. None for a run that was opened.
    """

    def __init__(
        self, path: str | os.PathLike[str], env: EnvMaker | None = None, *, finished: bool | None = None
    ) -> None:
        self.path = Path(path).absolute()
        if not (self.path / "metrics.jsonl").is_file():
            raise ConfigError(f"{self.path} has no metrics.jsonl; give a run folder")
        self.env = env
        self.finished = finished

    def __repr__(self) -> str:
        return f"Run({str(self.path)!r})"

    @property
    def metrics(self) -> list[dict[str, Any]]:
        """The lines of metrics.jsonl so far, as pandas.DataFrame takes them."""
        *lines, _unfinished = (self.path / "metrics.jsonl").read_text("utf-8").split("\n")
        return [json.loads(line) for line in lines if line.strip()]

    def _checkpoint(self, best: bool) -> Path:
        return self.path / "checkpoints/best" if best else self.path

    def evaluate(self, episodes: int = 20, *overrides: str, best: bool = False) -> dict[str, Any]:
        """Scores the last policy or the best, as `lockstep eval --json`. "seed=1000" gives fresh episodes."""
        return evaluate(self._checkpoint(best), episodes, overrides, self.env if callable(self.env) else None)

    def policy(self, best: bool = False, group: str | None = None) -> Policy:
        """The last policy, or the one with the best evaluation. `group` chooses among several groups of agents."""
        return load(self._checkpoint(best), group)

    def policies(self, best: bool = False) -> dict[str, Policy]:
        """Each agent's policy, by its name. The agents of a group have the same one."""
        groups = json.loads(program.run("inspect", "--json", "--", self._checkpoint(best))).get("groups", {})
        return {agent: policy for policy in (self.policy(best, group) for group in groups) for agent in policy.agents}
