"""Runs jobs on the environments of toys.py, and finds the processes that they start."""

import contextlib
import os
import sys
from pathlib import Path

import harness

# Workers import toys.py from here, with the Python that runs the tests.
VARIABLES = {"LOCKSTEP_PYTHON": sys.executable, "PYTHONPATH": str(Path(__file__).parent)}
VARIABLES |= {"PYTHONDONTWRITEBYTECODE": None}  # or each of hundreds of workers would compile NumPy
QUICK = ["total_steps=256", "env.count=4", "algorithm={rollout_steps: 32, epochs: 1, minibatches: 1}"]
QUICK += ["network.hidden=[8]", "eval={every_steps: 0, episodes: 2, max_steps: 20}", "actors.threads=1"]
CORES = len(os.sched_getaffinity(0))


def variables(extra=None):
    return VARIABLES | (extra or {})


def job(task, *overrides):
    """The arguments of train or plan. A task without a version is one of toys.py."""
    full_id = f"gymnasium:{task}" if "-v" in task else f"gymnasium:toys:{task}-v0"
    return [harness.CARTPOLE, *QUICK, f"env.id={full_id}", *overrides]


def run(*arguments, env=None, **options):
    return harness.run(*arguments, env=variables(env), **{"timeout": 120} | options)


def train(task, *overrides, out="run", **options):
    return run("train", *job(task, *overrides), "--out", out, **options)


def processes_here():
    """The command line of each live process, but this one, that works in the test's folder."""
    found = {}
    for process in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            if (process / "cwd").readlink() == Path.cwd() and int(process.name) != os.getpid():
                found[int(process.name)] = (process / "cmdline").read_text()
    return found


def workers():
    return [pid for pid, words in processes_here().items() if "lockstep_worker" in words]


def assert_nothing_is_left():
    harness.wait_until(lambda: not processes_here(), seconds=5)
