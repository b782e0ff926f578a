"""A trained policy in this process. ONNX Runtime runs it, as `lockstep convert` exports it."""

from __future__ import annotations

import contextlib
import json
import os
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from . import program
from .evaluation import evaluate
from .job import EnvMaker
from .policy_actions import ActionForm
from .policy_inputs import Inputs


class Policy:
    """Comes from load(), from_sb3() or Run.policy(). It holds all that it needs, and can be pickled.

    Attributes:
        step: How many steps it was trained for.
        config: The config of its run.
        group: The name of its group, in a run with several agents; otherwise None.
        agents: The names of the agents that it plays.
        rng: The generator that predict() samples with.
    """

    def __init__(self, hdf5: bytes) -> None:
        import onnxruntime  # not at the top, since an environment's worker may import this package

        self._hdf5 = hdf5
        with self._as_file() as path:
            found = json.loads(program.run("inspect", "--json", path))
            program.run("convert", path, path.with_suffix(".onnx"))
            options = onnxruntime.SessionOptions()
            options.intra_op_num_threads = 1
            self._session = onnxruntime.InferenceSession(path.with_suffix(".onnx"), options, ["CPUExecutionProvider"])
        self.step: int = found["step"]
        self.config: dict[str, Any] = found["config"]
        self.group: str | None = found["policy"].get("group")
        self.agents: list[str] = found["policy"].get("agents", [])
        self.rng = np.random.default_rng()
        self._inputs = Inputs(found["policy"], self._session.get_inputs())
        self._actions = ActionForm(found["policy"])
        self._outputs = [output.name for output in self._session.get_outputs()]

    def __reduce__(self) -> tuple[type[Policy], tuple[bytes]]:
        return Policy, (self._hdf5,)

    def __repr__(self) -> str:
        return f"<Policy of {self.config['algorithm']['name']} on {self.config['env']['id']}, at step {self.step:,}>"

    @contextlib.contextmanager
    def _as_file(self) -> Iterator[Path]:
        with tempfile.TemporaryDirectory(prefix="lockstep-") as scratch:
            path = Path(scratch, "policy.h5")
            path.write_bytes(self._hdf5)
            yield path

    def predict(
        self,
        observation: Any,
        state: tuple[NDArray[Any], ...] | None = None,
        episode_start: ArrayLike | None = None,
        deterministic: bool = True,
        action_masks: ArrayLike | None = None,
        *,
        agent: Any = None,
        acting: bool = True,
    ) -> tuple[Any, tuple[NDArray[Any], ...] | None]:
        """The action for an observation or those for a batch, and the next state, as in Stable-Baselines3.

        Args:
            observation: As the environment gives it, or a batch as a vector environment does.
            state: What the last call returned. It is None unless the policy has an LSTM.
            episode_start: True for each row whose state is to be cleared.
            deterministic: False samples the actions of PPO, A2C and SAC.
            action_masks: True for each legal option. The default is the observation's mask, if it has one.
            agent: Whose observation it is. A policy that was trained with agents.ids needs it.
            acting: For R2D2 on PettingZoo, whose LSTM also follows the turns of the others: False for those.
        """
        added = self._inputs.added_entries(agent, acting)
        feeds, is_batch = self._inputs.feeds(observation, state, episode_start, action_masks, added)
        outputs = dict(zip(self._outputs, self._session.run(None, feeds), strict=True))
        rows = outputs["action"] if deterministic else self._actions.sample(outputs, self.rng)
        return self._actions.deliver(rows, is_batch), (outputs["next_state"],) if "next_state" in outputs else None

    def evaluate(self, episodes: int = 20, *overrides: str, env: EnvMaker | None = None) -> dict[str, Any]:
        """Scores it as `lockstep eval --json` does, on its run's environment or on `env`."""
        with self._as_file() as path:
            return evaluate(path, episodes, overrides, env)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes it as .onnx, .safetensors, .npz or .h5, by the suffix. A file that is there is replaced."""
        with self._as_file() as source:
            program.run("convert", "--force", "--", source, Path(path))


def load(path: str | os.PathLike[str], group: str | None = None) -> Policy:
    """The policy of a run folder, a checkpoint folder, or a .h5, .safetensors or .npz file. None of them holds code.

    `group` chooses among several groups of agents.
    """
    with tempfile.TemporaryDirectory(prefix="lockstep-") as scratch:
        options = [f"--group={group}"] if group else []
        program.run("convert", *options, "--", Path(path), Path(scratch, "policy.h5"))
        return Policy(Path(scratch, "policy.h5").read_bytes())
