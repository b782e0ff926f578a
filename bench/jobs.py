"""Runs Lockstep and its peers on chosen cores."""

import contextlib
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from peak_memory import high_water_marks

HERE = Path(__file__).resolve().parent
BUILD = Path(os.environ.get("LOCKSTEP_BUILD", HERE.parent / "build")).resolve()
LOCKSTEP = str(BUILD / "bin" / "lockstep")
MIB = 2**20


@dataclass
class Rate:
    per_second: float
    peak_bytes: int


@dataclass
class Job:
    lines: list[dict[str, float]]  # of its metrics
    peak_bytes: int
    process_seconds: float  # from launch to exit

    def total(self, field: str) -> float:
        return sum(line[field] for line in self.lines)

    @property
    def seconds(self) -> float:
        """Of training alone, as the peers are timed."""
        return self.lines[-1]["elapsed_s"] - self.total("evaluate_s") - self.total("save_s")

    def rate(self, of: str = "step") -> float:
        return self.lines[-1][of] / self.seconds


def on_cores(command: list[str], cores: int = 1, variables: Mapping[str, str] | None = None) -> tuple[str, int]:
    """Returns what it printed, and the sum of its processes' peak resident sizes."""
    chosen = ",".join(map(str, sorted(os.sched_getaffinity(0))[-cores:]))
    own = {
        "LOCKSTEP_PYTHON": sys.executable,
        "OMP_NUM_THREADS": "1",
        "OPENBLAS_NUM_THREADS": "1",
    }
    own |= {"PYTHONDONTWRITEBYTECODE": "", **(variables or {})}  # or each peer would compile PyTorch
    peak, started = 0, time.monotonic()
    with tempfile.TemporaryFile("w+") as out, tempfile.TemporaryFile("w+") as errors:
        pinned = ["taskset", "-c", chosen, *command]
        with subprocess.Popen(pinned, env=os.environ | own, stdout=out, stderr=errors) as process:
            while process.poll() is None:
                with contextlib.suppress(OSError):  # one has just ended
                    peak = max(peak, high_water_marks(process.pid))
                time.sleep(min((time.monotonic() - started) / 100, 0.05))
        out.seek(0)
        errors.seek(0)
        if process.returncode != 0:
            sys.exit(f"{' '.join(command)} failed:\n{errors.read()}")
        return out.read(), peak


def train(config: str, *words: str, cores: int = 1, variables: Mapping[str, str] | None = None) -> Job:
    with tempfile.TemporaryDirectory() as out:
        command = [LOCKSTEP, "train", str(HERE / config), "device.kind=cpu", *words, "--out", out]
        started = time.monotonic()
        _, peak = on_cores(command, cores, variables)
        seconds = time.monotonic() - started
        return Job([json.loads(line) for line in Path(out, "metrics.jsonl").read_text().splitlines()], peak, seconds)


def peer(script: str, *words: str) -> Rate:
    printed, peak = on_cores([sys.executable, str(HERE / "peers" / script), *words])
    return Rate(float(printed.split()[-1]), peak)


def cues(kind: str) -> str:
    """The override that chooses a build of workloads/cues.c."""
    return "env.id=" + json.dumps(f"plugin:{BUILD}/bench/libcues_{kind}.so", ensure_ascii=False)


def verdict(target: str, met: bool) -> bool:
    print(f"  target, {target}: {'met' if met else 'MISSED'}", flush=True)
    return met
