"""Lockstep's speed beside its peers', and its memory beside the plan."""

import argparse
import os
import re
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path

import compressed_replay
import default_learning
import gpu_calls
import hanabi_encoding
import overlap
import planned_memory
import python_costs
import scaling
import worker_speed
from speed import WORKLOADS

PARTS: dict[str, Callable[[int], bool]] = {
    **{name: workload.run for name, workload in WORKLOADS.items()},
    "cores": scaling.two_cores,
    "start": scaling.start,
    "tenfold": scaling.tenfold,
    "calls": gpu_calls.run,
    "worker": worker_speed.run,
    "overlap": overlap.run,
    "recording": python_costs.recording,
    "api": python_costs.api,
    "replay": compressed_replay.run,
    "hanabi": hanabi_encoding.run,
    "memory": planned_memory.run,
    "defaults": partial(default_learning.run, default_learning.PPO_TASKS),
    "other-defaults": partial(default_learning.run, default_learning.OTHER_TASKS),
}
LONG_PARTS = {"defaults", "other-defaults"}


def main() -> int:
    if sys.argv[1:2] == ["gpu"]:
        entry = str(Path(__file__).with_name("gpu") / "run")
        os.execve(entry, [entry, *sys.argv[2:]], {"LOCKSTEP_PYTHON": sys.executable, **os.environ})
    parser = argparse.ArgumentParser(description=__doc__, epilog="`gpu` runs the GPU benchmark instead; see `gpu -h`.")
    parser.add_argument(
        "parts", nargs="*", metavar="PART", help=f"any of {', '.join(PARTS)} (default: all but the last two)"
    )
    parser.add_argument("--repeats", type=int, default=3, choices=range(1, 100), metavar="N")
    arguments = parser.parse_args()
    if unknown := [part for part in arguments.parts if part not in PARTS]:
        parser.error(f"there is no part {unknown[0]!r}; choose from {', '.join(PARTS)}")
    processor = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    print(processor[1] if processor else os.uname().machine)
    chosen = arguments.parts or [part for part in PARTS if part not in LONG_PARTS]
    verdicts = [PARTS[part](arguments.repeats) for part in chosen]
    return 0 if all(verdicts) else 1


if __name__ == "__main__":
    sys.exit(main())
